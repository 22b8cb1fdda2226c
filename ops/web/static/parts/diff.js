import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";

const LINE_KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** A file is { path, action, text, truncated }; `text` is a unified diff. */
export function diffs(files, { titled = false } = {}) {
  return files.map((file) => diff(file, titled || files.length > 1 || !["edit", "write"].includes(file.action)));
}

export const diffLines = ({ text }) => (text ? text.replace(/^@@\n/, "").split("\n") : []);

function diff(file, titled) {
  const texts = diffLines(file);
  const twins = twinsOf(texts);
  const lines = texts.map((line, n) => {
    const kind = LINE_KINDS[line[0]];
    if (kind === "hunk") return h(".line.hunk", line);
    return h(".line", { class: kind, "data-mark": line[0] }, twins.has(n) ? againstTwin(line.slice(1), texts[twins.get(n)].slice(1)) : line.slice(1));
  });
  return h(".diff", titled && h(".path", h("span.badge", file.action), " ", file.path), lines, file.truncated && h(".line.hunk", "… the rest is in the call's input"));
}

/** Where some lines are replaced by as many others, each line's number leads to its counterpart's. */
function twinsOf(lines) {
  const twins = new Map();
  for (const { 1: removed, 2: added, index } of lines.map((line) => line[0] ?? " ").join("").matchAll(/(-+)(\+*)/g)) {
    if (removed.length !== added.length) continue;
    for (let n = index; n < index + added.length; n++) twins.set(n, n + added.length).set(n + added.length, n);
  }
  return twins;
}

/** Stresses the words between what the two lines share at their start and their end. */
function againstTwin(line, twin) {
  const [own, other] = [line, twin].map((text) => text.match(/\w+|[^]/gu) ?? []);
  const most = Math.min(own.length, other.length);
  let [head, tail] = [0, 0];
  while (head < most && own[head] === other[head]) head++;
  while (head + tail < most && own.at(-1 - tail) === other.at(-1 - tail)) tail++;
  const [before, changed, after] = [own.slice(0, head), own.slice(head, own.length - tail), own.slice(own.length - tail)].map((part) => part.join(""));
  return (before + after).trim().length > changed.length / 4 ? [before, h("span.changed", changed), after] : line;
}

export function diffCounts(files) {
  const sum = (key) => number(files.reduce((total, file) => total + Number(file[`${key}LineCount`]), 0));
  return h("span.diff-counts", h("span.added", `+${sum("added")}`), h("span.removed", `−${sum("removed")}`));
}
