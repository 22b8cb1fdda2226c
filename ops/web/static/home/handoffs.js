import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { link } from "../lib/route.js";
import { agentBadge, facts, when } from "../parts/labels.js";
import { withCode } from "../parts/region.js";

const HOW = "None is open. To pass a task to another agent, choose Hand off in a session, or run `backlore handoff --share`.";

export async function openHandoffs(project, signal) {
  const { total, entries } = await get("/api/open-handoffs", { project }, signal);
  const all = link("board", { kind: "handoff", open: 1, project });
  return [
    h("h2.label", "Open hand-offs", h("a", { href: link("board", { kind: "handoff", project }) }, "Board")),
    h(".card", entries.length ? entries.map(handoffRow) : h("p.hint", withCode(HOW))),
    total > entries.length && h("a.more", { href: all }, `Show all ${number(total)}`),
  ];
}

function handoffRow(entry) {
  return h(
    "a.row.handoff-row",
    { href: link("board", { kind: "handoff", entry: entry.id }) },
    h("span.title", entry.title),
    facts(agentBadge(entry.agent), entry.projectName, when(entry.at)),
  );
}
