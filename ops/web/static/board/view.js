import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { rowKeys } from "../lib/keys.js";
import { current, go, link, linkWith, pick } from "../lib/route.js";
import { onChange } from "../lib/status.js";
import { field, menu, segments, toolbar } from "../parts/controls.js";
import { markMatches } from "../parts/marks.js";
import { toast } from "../parts/overlays.js";
import { moreRows, paged } from "../parts/paging.js";
import { empty, notice, region } from "../parts/region.js";
import { standpointIn } from "../parts/standpoint.js";
import { entryCard } from "./entry.js";
import { entryForm, followUpForm, KINDS, toggleHandoff } from "./form.js";

const FIRST_ENTRIES = 30;
const FILTERS = ["q", "kind", "agent", "tag", "open"];

export function boardView(life) {
  const search = field("q", "Search the board", { live: true });
  const kinds = segments("kind", [["", "All"], ...KINDS.map(([kind, label]) => [kind, `${label}s`])]);
  const filters = toolbar(search, kinds, openOnly(), menu("project", "All projects"), field("agent", "Author"), clearing());
  const list = region("section.entries");
  const showWritten = (entry) => go(linkWith({ entry: entry.id }));
  const form = entryForm(showWritten);
  filters.node.append(h("button.primary.write", { onclick: form.focus }, "Write"));
  const node = h(".page", h(".board", filters.node, list.node, h("aside", h("h2.label", "Write an entry"), form.node)));
  // By an entry's id. Both outlast a refresh of the list.
  const [followUps, unfolded] = [new Map(), new Set()];
  let revealed;

  function card(entry) {
    const { entry: selected, q } = current().params;
    const shown = entryCard(entry, { selected: entry.id === selected, unfolded, form: followUps.get(entry.id), followUp, toggle });
    if (q?.trim()) for (const part of shown.querySelectorAll(":scope > :not(form)")) markMatches(part, anyWordOf(q));
    return shown;
  }

  function redraw(entry) {
    const shown = card(entry);
    list.node.querySelector(`[data-key="${CSS.escape(entry.id)}"]`)?.replaceWith(shown);
    (shown.querySelector("textarea") ?? shown).focus();
  }

  function followUp(entry) {
    const onDiscard = () => (followUps.delete(entry.id), redraw(entry));
    const onWritten = (written) => (followUps.delete(entry.id), showWritten(written));
    followUps.set(entry.id, followUpForm(entry, { onWritten, onDiscard }));
    redraw(entry);
  }

  async function toggle(entry) {
    try {
      await toggleHandoff(entry);
      toast(entry.open ? "Closed." : "Reopened.");
      refresh();
    } catch (error) {
      toast(error.message);
    }
  }

  async function show(options) {
    let restore;
    await list.show(async (signal) => {
      const { params } = current();
      const asked = { ...pick(params, FILTERS), cwd: params.project };
      const ask = (page) => get("/api/board", { ...asked, ...page, entry: page.offset ? null : params.entry }, signal);
      const board = await paged(ask, "entries", FIRST_ENTRIES, params.limit);
      signal.throwIfAborted();
      restore = standpointIn(list.node);
      return [board.warnings.map((warning) => notice(warning)), entries(board, params, card)];
    }, options);
    if (!restore) return;
    restore();
    const { entry } = current().params;
    if (entry !== revealed) list.node.querySelector(".entry.selected")?.scrollIntoView({ block: "nearest" });
    revealed = entry;
  }

  function update(params) {
    filters.update(params);
    form.update(params);
    return show();
  }

  // It may take the place of a load that the reader is waiting for.
  const refresh = () => show({ quietly: !list.node.ariaBusy });
  onChange("board", refresh, life);
  return { node, update, keys: { ...rowKeys(list.node), "/": () => search.node.select(), n: form.focus } };
}

function openOnly() {
  const box = h("input", { type: "checkbox", onchange: () => go(linkWith({ open: box.checked ? 1 : null, limit: null })) });
  const node = h("label.check", { title: "Leave out the hand-offs that are closed" }, box, "Open only");
  function update({ kind, open }) {
    box.checked = Boolean(open);
    node.hidden = kind !== "handoff" && !(open && !kind);
  }
  return { node, update };
}

function clearing() {
  const node = h("span.clearing");
  const update = ({ tag }) => fill(node, tag && h("a.badge", { href: linkWith({ tag: null, limit: null }) }, `#${tag} ×`));
  return { node, update };
}

function anyWordOf(text) {
  const words = text.split(/[\s"]+/).filter((word) => word && !word.startsWith("-"));
  return new RegExp(words.map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("|") || "(?!)", "gi");
}

function entries({ entries: shown, linked, total, all }, params, card) {
  if (!all) {
    return empty(
      "The board is empty",
      "It holds the decisions, hand-offs, tasks and notes that you and your agents leave for each other.",
      "Write the first entry here, or run `backlore share --kind decision --title …`.",
    );
  }
  const isApart = linked && !shown.some(({ id }) => id === linked.id);
  const isOpen = params.open && params.kind === "handoff";
  return [
    params.entry && !linked && notice("The board has no entry with the id that this address names."),
    isApart && h(".linked", h("h2.label", "The linked entry", h("a", { href: linkWith({ entry: null }) }, "Hide")), card(linked)),
    total === 0 && empty("No entry fits", `The board holds ${counted(all, "entry", "entries")}.`, h("a.button", { href: link("board") }, "Show all")),
    total > 0 && h("h2.label", isOpen ? counted(total, "open hand-off") : counted(total, "entry", "entries")),
    h(".cards", shown.map(card)),
    moreRows("limit", shown.length, total),
  ];
}
