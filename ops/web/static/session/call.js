// A tool call: one line, which unfolds to its input and output. A small edit shows its diff at once.

import { fill, fold, h } from "../lib/dom.js";
import { duration, lastSegment } from "../lib/format.js";
import { link } from "../lib/route.js";
import { diffCounts, diffLines, diffs } from "../parts/diff.js";
import { failedBadge } from "../parts/labels.js";
import { episode } from "./episode.js";
import { eventText } from "./text.js";

const OPEN_DIFF_LINES = 14;
const UNFINISHED = {
  rejected: "It was not allowed to run",
  interrupted: "It was stopped before its end",
  "no result": "The log has no result: it still runs, or the session ended first",
  "end not logged": "It went on after this output, and the log does not say how it ended",
};

export const toolName = (tool) => tool.replace(/^mcp__/, "").replace("__", " · ");

export function callNode(item, context) {
  const { call } = item;
  const files = call.diffs;
  const summary = [
    h("span.name", { title: call.tool }, toolName(call.tool)),
    h("span.gist", item.text),
    files.length > 0 && (call.unapplied ? h("span.duration", "not applied") : diffCounts(files)),
    call.durationMs >= 1000 && h("span.duration", duration(call.durationMs)),
    call.unfinished && h("span.badge.unfinished", { title: UNFINISHED[call.unfinished] }, call.unfinished),
    call.state === "failed" && [failedBadge(call.exitCode), h("span.pass")],
    call.error && h("span.error-line", call.error),
  ];
  const lines = files.reduce((sum, file) => sum + diffLines(file).length, 0);
  const open = lines > 0 && lines <= OPEN_DIFF_LINES && call.state !== "failed" && !call.unfinished;
  const node = fold(`.use.${call.state}`, summary, () => details(item, files, context), { open });
  node.classList.toggle("nested", Boolean(call.nested));
  node.classList.toggle("unapplied", call.unapplied || call.unfinished === "no result");
  return node;
}

/** Adds to the item of a failed call the link to the run that passed. */
export function showPass(node, id, { passedAt, passedIn }) {
  const href = link("session", passedIn ?? { id, at: passedAt });
  const label = passedIn ? "passed in another session" : "passed later ↓";
  const slot = node.querySelector(":scope > .use > summary > .pass");
  if (slot) fill(slot, h("a.badge.good.passed", { href, title: "Go to the later run that passed (p)" }, label));
}

function details(item, files, context) {
  const { result, state } = item.call;
  const part = (label, position) => h(".part", h("span.label", label), eventText(position, context));
  const raw = () => h("", part("Input", item.position), result !== null && part("Output", result));
  const ending = state === "failed" && result !== null && episode(context.id, item.position);
  if (!files.length) return h(".details", raw(), ending);
  const changes = diffs(files);
  changes.forEach(context.mark);
  const isTold = state === "failed" || state === "cancelled";
  return h(".details", changes, h(".files", "History of", files.map(fileLink)), fold(".raw", "Input and output", raw, { open: isTold }), ending);
}

function fileLink({ file, shortPath }) {
  return h("a.mono", { href: link("insights", { tab: "files", file }), title: shortPath }, lastSegment(shortPath));
}
