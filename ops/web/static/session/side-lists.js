// What can be listed beside a transcript. A list is { key, load(signal), current(rows) }, and may have more:
// with `isLive` it is loaded again when the store changes, and with `grow()` it follows the session by itself;
// it is loaded anew unless `holdsPlace(rows)`; with `followsPlace` its current row is where the reader is.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { current, link } from "../lib/route.js";
import { agentBadge, facts, when } from "../parts/labels.js";
import { empty } from "../parts/region.js";
import { hitName, hitRow, sessionRow } from "../parts/rows.js";

const ROWS = 100;
export const FAMILY = new Map([
  ["subagents", { tab: "Sub-agents", noun: "sub-agent" }],
  ["forks", { tab: "Forks", noun: "fork" }],
]);

export function sessionList({ project, projectName, parent, name }) {
  const id = parent?.spawned ? parent.name : name;
  const scope = project ? { project, only: 1 } : {};
  async function load(signal) {
    const { total, sessions } = await get("/api/sessions", { ...scope, id, limit: ROWS }, signal);
    const href = link("", project ? scope : { all: 1 });
    const rest = sessions.length < total && h("a.more", { href }, `All ${counted(total, "session")}`);
    return [h("h2.label", h("span", projectName ?? "Recent"), h("a", { href }, counted(total, "session"))), sessions.map((row) => sessionRow(row)), rest];
  }
  const own = (rows) => rows.find((row) => row.dataset.session === id);
  return { key: `project ${project}`, load, isLive: true, current: own, holdsPlace: (rows) => Boolean(own(rows)) };
}

/** The search goes along in each hit's link. */
export function hitList({ name }, search) {
  async function load(signal) {
    const { hits, more, scope } = await get("/api/search", { ...search, limit: ROWS }, signal);
    if (!hits.length) return empty("Nothing matches", scope);
    const href = link("", { ...search, limit: more ? 3 * ROWS : ROWS });
    const heading = h("h2.label", h("span", search.session ? "This session" : "All sessions"), h("a", { href }, counted(hits.length, "hit") + (more ? " and more" : "")));
    return [heading, hits.map((hit) => hitRow(hit, search, { narrow: true })), more && h("a.more", { href }, "More hits")];
  }
  return { key: JSON.stringify(search), load, current: (rows) => rows.find((row) => row.dataset.hit === hitName(name, current().params.at)) };
}

export function familyList({ name: id }, kind) {
  const row = ({ name, position, title, agent, at }) =>
    h("a.row.relative-row", { href: link("session", { id: name, at: position }) }, h("span.title", title), facts(agentBadge(agent), when(at)));
  async function load(signal) {
    const { [kind]: relatives } = await get("/api/session/family", { id }, signal);
    return [h("h2.label", counted(relatives.length, FAMILY.get(kind).noun)), relatives.map(row)];
  }
  return { key: `${kind} ${id}`, load, isLive: true, current: () => null };
}
