// Beside a transcript: what was found in it, else the hits of the search that led here, else its project's sessions.

import { SEARCH_PARAMS } from "../home/filters.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { neighbour } from "../lib/keys.js";
import { link, pick } from "../lib/route.js";
import { onChange } from "../lib/status.js";
import { field } from "../parts/controls.js";
import { empty, region } from "../parts/region.js";
import { hitName, hitRow, sessionRow } from "../parts/rows.js";

const ROWS = 100;

export function sidebar(life) {
  const find = field("find", "Find in this session", { live: true });
  const list = region(".side-list");
  const node = h("aside.sidebar", h(".find", find.node), list.node);
  let source = null;
  let wanted = {};

  function markCurrent({ reveal = true } = {}) {
    for (const row of list.node.querySelectorAll(".row")) {
      const isCurrent = row.dataset.hit ? row.dataset.hit === wanted.hit : row.dataset.session === wanted.session;
      row.setAttribute("aria-current", isCurrent);
      if (isCurrent && reveal) row.scrollIntoView({ block: "nearest" });
    }
  }

  async function update(params, session) {
    find.update(params);
    node.classList.toggle("finding", Boolean(params.find?.trim()));
    wanted = { session: session.parent?.spawned ? session.parent.name : session.name, hit: hitName(session.name, params.at) };
    const next = sourceFor(params, session);
    if (next.key !== source?.key) await list.show((source = next).load);
    markCurrent();
  }

  function step(by) {
    neighbour(list.node.querySelectorAll(".row"), list.node.querySelector(".row[aria-current=true]"), by)?.click();
  }

  async function refresh() {
    if (!source?.follows || list.node.matches(":hover")) return;
    await list.show(source.load, { quietly: true });
    markCurrent({ reveal: false });
  }

  find.node.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && step(event.shiftKey ? -1 : 1));
  onChange("store", refresh, life);
  return { node, update, step, focusFind: () => find.node.select() };
}

function sourceFor(params, session) {
  const search = pick(params, SEARCH_PARAMS);
  if (params.find?.trim()) {
    const asked = { q: params.find, session: session.name };
    return hitSource(asked, { ...search, find: params.find }, "Here", (a, b) => a.position - b.position);
  }
  if (search.q) return hitSource(search, search, "All sessions", () => 0);
  const { project, projectName } = session;
  async function load(signal) {
    const { total, sessions } = await get("/api/sessions", { project, limit: ROWS }, signal);
    const all = h("a", { href: link("", project ? { project } : { all: 1 }) }, counted(total, "session"));
    return [h("h2.label", h("span", projectName ?? "Recent"), all), sessions.map((row) => sessionRow(row))];
  }
  return { key: `project ${project}`, load, follows: true };
}

function hitSource(asked, carried, where, order) {
  async function load(signal) {
    const { hits, more, scope } = await get("/api/search", { ...asked, limit: ROWS }, signal);
    if (!hits.length) return empty("Nothing matches", scope);
    const all = h("a", { href: link("", asked) }, counted(hits.length, "hit") + (more ? " and more" : ""));
    return [h("h2.label", h("span", where), all), hits.sort(order).map((hit) => hitRow(hit, carried))];
  }
  return { key: JSON.stringify(asked), load };
}
