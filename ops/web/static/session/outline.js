// A session's prompts, calls or failed calls. The list opens around the reader's place, and grows at both ends.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { link } from "../lib/route.js";
import { empty } from "../parts/region.js";
import { toolName } from "./call.js";
import { listEdge } from "./edge.js";

const ROWS = 200;
export const OUTLINES = new Map([
  ["prompts", { tab: "Prompts", noun: "prompt", row: promptRow }],
  ["calls", { tab: "Calls", noun: "call", row: callRow }],
  ["failures", { tab: "Failed", noun: "failed call", row: callRow }],
]);

/** `place()` is the position that the reader is at. */
export function outlineList({ name: id }, subject, { place, onGrown }) {
  const { noun, row } = OUTLINES.get(subject);
  const [heading, rows] = [h("h2.label"), h("")];
  const [earlier, later] = [listEdge(loadEarlier), listEdge(() => loadFrom(last()))];
  let total = 0;

  const first = () => Number(rows.firstChild?.dataset.number ?? 1);
  const last = () => Number(rows.lastChild?.dataset.number ?? 0);

  async function read(stretch, signal) {
    const reply = await get("/api/outline", { id, of: subject, limit: ROWS, ...stretch }, signal);
    total = reply.total;
    return reply[subject].map((entry) => {
      const attributes = { href: link("session", { id, at: entry.position }), "data-position": entry.position, "data-number": entry.number };
      return row(entry, { ...attributes, class: entry.undone && "undone" });
    });
  }

  function settle() {
    fill(heading, counted(total, noun));
    earlier.offer(first() > 1 && `${number(first() - 1)} earlier`);
    later.offer(last() < total && `${number(total - last())} later`);
  }

  async function load(signal) {
    fill(rows, await read({ around: place() }, signal));
    settle();
    return [heading, earlier.node, rows, later.node, !total && empty("None", "This session holds none of its own.")];
  }

  async function loadEarlier() {
    const anchor = rows.firstChild;
    const skip = Math.max(0, first() - 1 - ROWS);
    const loaded = await read({ skip, limit: first() - 1 - skip });
    if (anchor !== rows.firstChild) return;
    const top = anchor.getBoundingClientRect().top;
    rows.prepend(...loaded);
    settle();
    rows.parentNode?.scrollBy(0, anchor.getBoundingClientRect().top - top);
    onGrown();
  }

  /** Rows that it has already are drawn anew. */
  async function loadFrom(skip) {
    const anchor = rows.lastChild;
    const loaded = await read({ skip });
    if (anchor !== rows.lastChild) return;
    while (last() > skip) rows.lastChild.remove();
    rows.append(...loaded);
    if (total) rows.parentNode?.querySelector(":scope > .state")?.remove();
    settle();
    onGrown();
  }

  /** The last prompt's count of failures may have changed too. */
  const grow = () => loadFrom(last() === total ? Math.max(0, last() - 1) : last()).catch(() => {});

  // There is none if the reader is beyond the rows that are loaded.
  function current(all) {
    const found = all.findLast(({ dataset }) => dataset.position <= place());
    const isBeyond = found ? found === all.at(-1) && last() < total : first() > 1;
    return isBeyond ? null : (found ?? (subject === "prompts" ? all[0] : null));
  }

  const close = () => [earlier, later].forEach((edge) => edge.close());
  const holdsPlace = (all) => Boolean(current(all)) || (first() === 1 && all[0].dataset.position > place());
  return { key: `${subject} ${id}`, load, grow, close, current, holdsPlace, followsPlace: true };
}

function promptRow({ number: n, text, failures }, attributes) {
  const badge = failures > 0 && h("span.badge.bad", { title: counted(failures, "failed call") }, number(failures));
  return h("a.row.prompt-row", attributes, h("span.number", number(n)), h("span.snippet", text || "(no text)"), badge);
}

function callRow({ tool, text, failures, error }, attributes) {
  const name = h("span.name", { class: failures > 0 && "bad" }, toolName(tool));
  return h("a.row.call-row", attributes, name, h("span.title.mono", { title: text }, text), error && h("span.error-line", error));
}
