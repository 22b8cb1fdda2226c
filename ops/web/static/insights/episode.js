// A failure, what cured it, and the run that passed.

import { fold, h } from "../lib/dom.js";
import { counted, lastSegment } from "../lib/format.js";
import { diffCounts, diffs } from "../parts/diff.js";
import { failedBadge, sessionLink } from "../parts/labels.js";
import { withCode } from "../parts/region.js";

const CONFIDENCES = {
  high: "The same check passed, and the steps plainly bear on the error",
  medium: "Either the same check passed, or the steps plainly bear on the error",
  low: "The steps merely came in between",
};

export function episode(found) {
  const { failure, errorLine } = found;
  const failed = step(failure, failedBadge(failure.exitCode || null), errorLine && h("span.error-text.mono", errorLine));
  return h("ol.card.episode", stage("failure", "Failure", failed), cureStage(found), passStage(found));
}

const stage = (kind, label, ...content) => h("li", { "data-stage": kind }, h("span.label", label), h(".stage", content));

/** Steps that are not known to be the cure stay folded, so that nobody takes them for it. */
function cureStage({ cure, steps, passed, omittedStepCount }) {
  const isPass = ({ source }) => source.session === passed?.source.session && source.position === passed.source.position;
  const shown = steps.filter((one) => !isPass(one));
  const others = Number(omittedStepCount) > 0 && h("p.hint", `and ${counted(omittedStepCount, "other step")}`);
  const list = () => h(".steps", shown.map((one) => step(one, one.state === "failed" && failedBadge(one.exitCode))), others);
  const folded = (title) => shown.length > 0 && fold(".tried", title, list);
  if (!cure) return stage("none", "Cure", h("p.hint", "None is known."), folded("What was done next"));

  const confidence = h("span.badge", { title: CONFIDENCES[cure.confidence] }, `${cure.confidence} confidence`);
  const isUnsure = cure.confidence === "low";
  const summary = h("p.lead", h("span.summary", isUnsure && cure.kind !== "retry" && "perhaps: ", withCode(cure.summary)), confidence);
  return stage(isUnsure ? "unsure" : "cure", "Cure", summary, isUnsure ? folded("What came in between") : shown.length > 0 && list());
}

function passStage({ cure, passed, session }) {
  if (passed) return stage("pass", "Pass", step(passed, h("span.badge.good", passed.source.session === session ? "passed" : "passed in another session")));
  const later = cure && [sessionLink(cure.proof.session, cure.proof.position, "A later run"), " got past this error, and failed on another. "];
  return stage("none", "Pass", h("p.hint", later, "No session shows this check pass afterwards."));
}

function step({ source, tool, command, input, diffs: files }, badge, below) {
  const text = command ?? (files.map(({ path }) => lastSegment(path)).join(", ") || input);
  const line = h(".lead", !command && h("span.name", tool), h("span.gist.mono", { title: text }, text), files.length > 0 && diffCounts(files), badge);
  return h(".step", sessionLink(source.session, source.position, line, below), diffs(files));
}
