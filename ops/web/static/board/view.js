import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { rowKeys } from "../lib/keys.js";
import { current, go, link, pick } from "../lib/route.js";
import { onChange } from "../lib/status.js";
import { field, menu, moreLink, segments, toolbar } from "../parts/controls.js";
import { markMatches } from "../parts/marks.js";
import { empty, notice, region } from "../parts/region.js";
import { entryCard } from "./entry.js";
import { entryForm, KINDS } from "./form.js";

const MOST_ENTRIES = 500;

export function boardView(life) {
  const search = field("q", "Search the board", { live: true });
  const kinds = segments("kind", [["", "All"], ...KINDS.map(([kind, label]) => [kind, `${label}s`])]);
  const filters = toolbar(search, kinds, menu("project", "All projects"), field("agent", "Author"));
  const list = region("section.entries");
  const form = entryForm((entry) => go(link("board", { entry: entry.id })));
  filters.node.append(h("button.primary.write", { onclick: form.focus }, "Write"));
  const node = h(".page", h(".board", filters.node, list.node, h("aside", h("h2.label", "Write an entry"), form.node)));

  async function load(signal) {
    const { params } = current();
    const asked = pick(params, ["q", "kind", "agent", "limit", "entry"]);
    const board = await get("/api/board", { ...asked, cwd: params.project }, signal);
    const shown = h("", entries(board, params.entry, form));
    if (params.q?.trim()) shown.querySelectorAll(".entry").forEach((entry) => markMatches(entry, anyWordOf(params.q)));
    return [board.warnings.map((warning) => notice(warning)), shown];
  }

  async function update(params) {
    filters.update(params);
    form.update(params);
    await list.show(load);
    list.node.querySelector(".entry.selected")?.scrollIntoView({ block: "nearest" });
  }

  onChange("board", () => list.show(load, { quietly: true }), life);
  return { node, update, keys: { ...rowKeys(list.node), "/": () => search.node.select(), n: form.focus } };
}

function anyWordOf(text) {
  return new RegExp(text.trim().replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replace(/\s+/g, "|"), "gi");
}

function entries({ entries: shown, total, all }, selected, form) {
  if (!all) {
    return empty(
      "The board is empty",
      "It holds the decisions, hand-offs, tasks and notes that you and your agents leave for each other.",
      "Write the first entry here, or run `backlore share --kind decision --title …`.",
    );
  }
  if (!total) return empty("No entry fits", `The board holds ${counted(all, "entry", "entries")}.`, h("a.button", { href: link("board") }, "Show all"));
  return [
    h("h2.label", counted(total, "entry", "entries")),
    shown.map((entry) => entryCard(entry, { selected: entry.id === selected, followUp: form.followUp })),
    total > shown.length && shown.length < MOST_ENTRIES && moreLink("Show more", shown.length * 3),
  ];
}
