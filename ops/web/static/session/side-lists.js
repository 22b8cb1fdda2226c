// What can be listed beside a transcript. A list is { key, load(signal), current(rows), isLive }.
// A live one follows the store, and holds the rows around the current one.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { current, link } from "../lib/route.js";
import { empty } from "../parts/region.js";
import { hitName, hitRow, sessionRow } from "../parts/rows.js";
import { staying } from "./links.js";

const ROWS = 100;

export function sessionList({ project, projectName, parent, name }) {
  const id = parent?.spawned ? parent.name : name;
  async function load(signal) {
    const { total, sessions } = await get("/api/sessions", { project, id, limit: ROWS }, signal);
    const all = h("a", { href: link("", project ? { project } : { all: 1 }) }, counted(total, "session"));
    return [h("h2.label", h("span", projectName ?? "Recent"), all), sessions.map((row) => sessionRow(row))];
  }
  return { key: `project ${project}`, load, isLive: true, current: (rows) => rows.find((row) => row.dataset.session === id) };
}

/** `carried` goes along in each hit's link. */
export function hitList({ name }, asked, carried) {
  async function load(signal) {
    const { hits, more, scope } = await get("/api/search", { ...asked, limit: ROWS, exact: carried.find && 1 }, signal);
    if (!hits.length) return empty("Nothing matches", scope);
    if (carried.find) hits.sort((a, b) => a.position - b.position);
    const all = h("a", { href: link("", asked) }, counted(hits.length, "hit") + (more ? " and more" : ""));
    return [h("h2.label", h("span", asked.session ? "This session" : "All sessions"), all), hits.map((hit) => hitRow(hit, carried, { narrow: true }))];
  }
  return { key: JSON.stringify(asked), load, current: (rows) => rows.find((row) => row.dataset.hit === hitName(name, current().params.at)) };
}

/** `place()` is the position that the reader is at. */
export function promptList({ name: id }, place) {
  async function load(signal) {
    const { prompts, total } = await get("/api/outline", { id, around: place() }, signal);
    if (!total) return empty("No prompts", "This session holds none of its own.");
    const [first, last] = [prompts[0], prompts.at(-1)];
    const range = prompts.length < total && h("span", `${number(first.number)}–${number(last.number)}`);
    const rows = prompts.map((prompt) => promptRow(id, prompt));
    rows[0].classList.toggle("has-more", first.number > 1);
    rows.at(-1).classList.toggle("has-more", last.number < total);
    return [h("h2.label", h("span", counted(total, "prompt")), range), rows];
  }
  // Reaching a row beyond which there are more loads those.
  function currentRow(rows) {
    const row = rows.findLast(({ dataset }) => dataset.position <= place()) ?? rows[0];
    return row?.matches(".has-more") ? null : row;
  }
  return { key: `prompts ${id}`, load, isLive: true, current: currentRow };
}

function promptRow(id, { number: n, position, text, undone, failures }) {
  return h(
    "a.row.prompt-row",
    { href: link("session", { id, at: position }), onclick: staying(position), "data-position": position, class: undone && "undone" },
    h("span.number", number(n)),
    h("span.snippet", text || "(no text)"),
    failures > 0 && h("span.badge.bad", { title: counted(failures, "failed call") }, number(failures)),
  );
}
