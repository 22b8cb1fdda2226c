import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";

const LINE_KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** A file is { path, action, text, truncated }; `text` is a unified diff. */
export function diffs(files, { titled = false } = {}) {
  return files.map((file) => diff(file, titled || files.length > 1 || !["edit", "write"].includes(file.action)));
}

export const diffLines = ({ text }) => (text ? text.replace(/^@@\n/, "").split("\n") : []);

function diff(file, titled) {
  const lines = diffLines(file).map((line) => {
    const kind = LINE_KINDS[line[0]];
    return h(".line", { class: kind, "data-mark": kind === "hunk" ? "" : line[0] }, kind === "hunk" ? line : line.slice(1));
  });
  return h(".diff", titled && h(".path", h("span.badge", file.action), " ", file.path), lines, file.truncated && h(".line.hunk", "… the rest is in the call’s input"));
}

export function diffCounts(files) {
  const sum = (key) => number(files.reduce((total, file) => total + Number(file[`${key}LineCount`]), 0));
  return h("span.diff-counts", h("span.added", `+${sum("added")}`), h("span.removed", `−${sum("removed")}`));
}
