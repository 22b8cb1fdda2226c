// Beside a transcript: what was found in it; else its prompts, the hits of the search that led here, or its project's sessions.

import { SEARCH_PARAMS } from "../home/filters.js";
import { fill, h } from "../lib/dom.js";
import { neighbour } from "../lib/keys.js";
import { current, pick, remember } from "../lib/route.js";
import { keepFresh } from "../lib/status.js";
import { field } from "../parts/controls.js";
import { region } from "../parts/region.js";
import { hitList, promptList, sessionList } from "./side-lists.js";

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
    if (place !== around && !marked()) showCurrent();
  }

  function showCurrent() {
    if (list.node.ariaBusy) return;
    if (source.isLive && !source.current(rows()) && rows().length) reload();
    else markCurrent("nearest");
  }

  function update(shown = session) {
    if (!(session = shown)) return;
    const { params } = current();
    find.update(params);
    node.classList.toggle("finding", Boolean(params.find?.trim()));
    node.classList.toggle("opened", Boolean(params.side));
    const tab = (side, label, isCurrent) => h("button.plain", { onclick: () => press(side), "aria-current": String(isCurrent) }, label);
    fill(tabs, tab("list", params.q ? "Hits" : "Sessions", params.side !== "prompts"), tab("prompts", "Prompts", params.side === "prompts"));
    const next = sourceFor(params, session, () => place);
    const isOther = next.key !== source?.key;
    source = next;
    if (isOther) reload();
    else showCurrent();
  }

  function choose(side) {
    remember({ side });
    update();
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
    if (source && current().params.side === "prompts") showCurrent();
  }

  const step = (by) => neighbour(rows(), marked(), by)?.click();
  const toggle = () => choose(current().params.side === "prompts" ? null : "prompts");

  find.node.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && step(event.shiftKey ? -1 : 1));
  keepFresh(list.node, () => source?.isLive && reload({ quietly: true }), life);
  return { node, update, choose, toggle, follow, step, focusFind: () => find.node.select() };
}

function sourceFor(params, session, place) {
  const search = pick(params, SEARCH_PARAMS);
  if (params.find?.trim()) return hitList(session, { q: params.find, session: session.name }, { ...search, find: params.find });
  if (params.side === "prompts") return promptList(session, place);
  return search.q ? hitList(session, search, search) : sessionList(session);
}
