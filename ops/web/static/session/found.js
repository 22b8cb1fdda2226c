// What is found in a session, in its order. A long one is read on while the first hits are already there.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { current, link } from "../lib/route.js";
import { toolName } from "./call.js";
import { listEdge } from "./edge.js";

// After so many further hits it waits until the reader gets to the list's end.
const HITS_AT_ONCE = 1000;
const LEAD_CHARACTERS = 30;

export function foundList({ name: id }, text, { onGrown }) {
  const [count, rows] = [h("span"), h("")];
  const edge = listEdge(readOn);
  const life = new AbortController();
  let next = 0;
  let isFinished = false;
  let turns = Promise.resolve();

  async function read() {
    const { hits, ...reply } = await get("/api/session/find", { id, text, start: next }, life.signal);
    [next, isFinished] = [reply.next, reply.finished];
    rows.append(...hits.map((hit) => foundRow(id, hit)));
    const found = rows.children.length;
    fill(count, !isFinished ? `${counted(found, "hit")} so far` : found ? counted(found, "hit") : "Nothing matches");
  }

  function readOn() {
    turns = turns.catch(() => {}).then(async () => {
      const enough = rows.children.length + HITS_AT_ONCE;
      do {
        await read();
        onGrown();
      } while (!isFinished && rows.children.length < enough);
      edge.offer(!isFinished && "Find more");
    });
    return turns;
  }

  const keepReading = () => readOn().catch(() => life.signal.aborted || edge.offer("Find more"));

  async function load() {
    await (turns = read());
    if (!isFinished) keepReading();
    const wider = h("a.more", { href: link("", { q: text, session: id }) }, "Search it with its sub-agents");
    return [h("h2.label", count), rows, edge.node, wider];
  }

  function close() {
    life.abort();
    edge.close();
  }

  return {
    key: `find ${id} ${text}`,
    load,
    close,
    grow: () => isFinished && keepReading(),
    current: (all) => all.find((row) => row.dataset.position === current().params.at),
  };
}

function foundRow(id, { position, kind, tool, before, match, after }) {
  const lead = [...before];
  const start = lead.length > LEAD_CHARACTERS ? `…\u2060${lead.slice(-LEAD_CHARACTERS).join("").trimStart()}` : before;
  return h(
    "a.row.found-row",
    { href: link("session", { id, at: position }), "data-position": position },
    h("span.snippet", { class: tool && "mono" }, start, h("mark", match), after),
    h("span.facts", h("span.place", { "data-place": kind }, kind), tool && h("span", toolName(tool))),
  );
}
