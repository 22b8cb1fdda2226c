// A tool call: one line, which unfolds to its input and output. A small edit shows its diff at once.

import { fold, h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { link } from "../lib/route.js";
import { diffCounts, diffLines, diffs } from "../parts/diff.js";
import { failedBadge } from "../parts/labels.js";
import { staying } from "./links.js";
import { eventText } from "./text.js";

const OPEN_DIFF_LINES = 14;
const STATES = { cancelled: "interrupted", pending: "no result" };

export function callNode(item, context) {
  const { call } = item;
  const files = call.diffs;
  const summary = [
    h("span.name", { title: call.tool }, call.tool.replace(/^mcp__/, "").replace("__", " · ")),
    h("span.gist", item.text),
    files.length > 0 && diffCounts(files),
    call.durationMs >= 1000 && h("span.duration", duration(call.durationMs)),
    outcome(call),
    call.passedAt && passedLink(call.passedAt, context),
    call.passedIn && h("a.badge.good", { href: link("session", call.passedIn), title: "Go to the later run that passed" }, "passed in another session"),
    call.error && h("span.error-line", call.error),
  ];
  const lines = files.reduce((sum, file) => sum + diffLines(file).length, 0);
  const open = lines > 0 && lines <= OPEN_DIFF_LINES && call.state !== "failed";
  const node = fold(`.use.${call.state}`, summary, () => details(item, files, context), { open });
  node.classList.toggle("nested", Boolean(call.nested));
  return node;
}

function outcome({ state, exitCode }) {
  if (state === "failed") return failedBadge(exitCode);
  return STATES[state] && h("span.badge", STATES[state]);
}

function passedLink(at, { id, nested }) {
  const href = link("session", { id, at });
  return h("a.badge.good.passed", { href, onclick: !nested && staying(at), title: "Go to the later run of the same call that passed (p)" }, "passed later ↓");
}

function details(item, files, context) {
  const { result, state } = item.call;
  const part = (label, position) => h(".part", h("span.label", label), eventText(position, context));
  const raw = () => h("", part("Input", item.position), result !== null && part("Output", result));
  if (!files.length) return h(".details", raw());
  const changes = diffs(files);
  changes.forEach(context.mark);
  return h(".details", changes, fold(".raw", "Input and output", raw, { open: state === "failed" }));
}
