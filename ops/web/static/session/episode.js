// What came of a failed call: the failure, its cure, and the run that passed.

import { get } from "../lib/api.js";
import { fold, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { diffCounts, diffLines, diffs } from "../parts/diff.js";
import { sessionLink } from "../parts/labels.js";
import { prose } from "../parts/prose.js";
import { loaded } from "../parts/region.js";

// All three stages should fit on a screen.
const OPEN_DIFF_LINES = 14;
const HARMLESS = {
  rejected: "The call was not allowed.",
  "no-match": "A search found nothing.",
  probe: "The command only looked.",
  noise: "Test runs that pass print this line too.",
  status: "It tells of a check that ran elsewhere.",
  intended: "The test was meant to fail.",
};

export function episode(id, at) {
  return loaded(".session-episode", async (signal) => {
    const { error, harmless, cure, steps, omittedSteps, gone, passed } = await get("/api/session/episode", { id, at }, signal);
    const isUnsure = cure?.confidence === "low";
    const isShort = !isUnsure && steps.flatMap((step) => step.diffs).flatMap(diffLines).length <= OPEN_DIFF_LINES;
    const call = (one) => callLine(one, id, isShort);
    const others = omittedSteps > 0 && h("p.hint", `and ${counted(omittedSteps, "other step")} in between`);
    const isHarmless = !cure && HARMLESS[harmless];
    return [
      stage("failure", "Failure", h("p.mono", error ?? "The output names no error.")),
      cure && stage(isUnsure ? "" : "cure", isUnsure ? "Perhaps" : "Cure", h(".summary", prose(cure.summary), h("span.badge", `${cure.confidence} confidence`)), steps.map(call), others),
      !cure && !isHarmless && steps.length > 0 && stage("", "Then", steps.map(call), others),
      gone && stage("", "Error gone", call(gone)),
      passed && stage("pass", "Pass", call(passed), passed.hidesStatus && h("p.hint", "It showed no error; a pipe hid its exit status.")),
      !passed && stage("", isHarmless ? "Harmless" : "No pass", h("p.hint", isHarmless || "No later run of this call is known to have passed.")),
    ];
  });
}

function stage(kind, label, ...content) {
  return h(".part", { "data-stage": kind }, h("span.label", label), h(".told", content));
}

function callLine({ id, position, tool, text, failed, diffs: files }, here, open) {
  const notes = [failed && h("span.badge.bad", "failed"), id !== here && h("span.badge", "in another session")];
  const line = h("span.made", h("span.name", tool), sessionLink(id, position, text || `#${position}`), files.length > 0 && diffCounts(files), notes);
  return files.length ? fold(".raw", line, () => h("", diffs(files)), { open }) : line;
}
