// Beside a transcript: what was found in it; else the list that was chosen, the hits of the search that led here, or its project's sessions.

import { fill, h } from "../lib/dom.js";
import { SEARCH_PARAMS } from "../lib/filters.js";
import { neighbour } from "../lib/keys.js";
import { current, go, linkWith, pick, remember } from "../lib/route.js";
import { keepFresh } from "../lib/status.js";
import { field } from "../parts/controls.js";
import { region } from "../parts/region.js";
import { foundList } from "./found.js";
import { OUTLINES, outlineList } from "./outline.js";
import { FAMILY, familyList, hitList, sessionList } from "./side-lists.js";

export function sidebar(life) {
  const find = field("find", "Find in this session", { live: true });
  const tabs = h("nav.segments", { "aria-label": "Side list" });
  const list = region(".side-list");
  const node = h("aside.sidebar", h(".find", find.node, tabs), list.node);
  let session = null;
  let source = null;
  let place = 0;

  const rows = () => [...list.node.querySelectorAll(".row")];
  const marked = () => list.node.querySelector(".row[aria-current=true]");

  /** `reveal` says where in the list to scroll the current row to, if it is another. */
  function markCurrent(reveal) {
    const [old, row] = [marked(), source.current(rows())];
    if (old === row) return;
    old?.removeAttribute("aria-current");
    if (!row) return;
    row.setAttribute("aria-current", "true");
    if (reveal) row.scrollIntoView({ block: reveal });
  }

  async function reload(options) {
    const around = place;
    await list.show(source.load, options);
    if (list.node.ariaBusy) return;
    markCurrent(options?.quietly ? null : "center");
    if (place !== around) showCurrent();
  }

  function showCurrent() {
    if (list.node.ariaBusy) return;
    if (rows().length && source.holdsPlace?.(rows()) === false) reload();
    else markCurrent("nearest");
  }

  function update(shown = session, at = place) {
    if (!(session = shown)) return;
    place = at;
    const { params } = current();
    find.update(params);
    node.classList.toggle("finding", Boolean(params.find?.trim()));
    node.classList.toggle("opened", Boolean(params.side));
    const tab = (side, label) => h("button.plain", { onclick: () => press(side), "aria-current": String(side === (params.side ?? "list")) }, label);
    const further = params.side !== "prompts" && (OUTLINES.get(params.side) ?? FAMILY.get(params.side));
    fill(tabs, tab("list", params.q ? "Hits" : "Sessions"), tab("prompts", "Prompts"), further && tab(params.side, further.tab));
    const next = sourceFor(params, session, { place: () => place, onGrown: () => markCurrent() });
    const isOther = next.key !== source?.key;
    if (isOther) source?.close?.();
    // A list that grows holds its rows itself.
    if (isOther || !source.grow) source = next;
    if (isOther) reload();
    else showCurrent();
  }

  /** What was found would stand in the list's way. */
  function choose(side) {
    remember({ side });
    update();
    if (side && current().params.find) go(linkWith({ find: null }), { replace: true });
  }

  /** A narrow window shows a list only while its button is pressed. */
  function press(side) {
    const isOpen = current().params.side === side && node.offsetWidth === node.parentNode.offsetWidth;
    choose(isOpen ? null : side);
    marked()?.scrollIntoView({ block: "center" });
  }

  function follow(position) {
    if (position === undefined || place === Number(position)) return;
    place = Number(position);
    if (source?.followsPlace) showCurrent();
  }

  const step = (by) => neighbour(rows(), marked(), by)?.click();
  const toggle = () => choose(current().params.side === "prompts" ? null : "prompts");

  find.node.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && step(event.shiftKey ? -1 : 1));
  keepFresh(list.node, () => source?.isLive && reload({ quietly: true }), life);
  life.addEventListener("abort", () => source?.close?.());
  return { node, update, choose, toggle, follow, step, refresh: () => source?.grow?.(), focusFind: () => find.node.select() };
}

function sourceFor(params, session, reader) {
  const search = pick(params, SEARCH_PARAMS);
  if (params.find?.trim()) return foundList(session, params.find, reader);
  if (OUTLINES.has(params.side)) return outlineList(session, params.side, reader);
  if (FAMILY.has(params.side)) return familyList(session, params.side);
  return search.q ? hitList(session, search) : sessionList(session);
}
