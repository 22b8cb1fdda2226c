import { h } from "../lib/dom.js";
import { counted, lastSegment, number } from "../lib/format.js";
import { linkWith, pick } from "../lib/route.js";
import { segments } from "../parts/controls.js";
import { diffs } from "../parts/diff.js";
import { facts, failedBadge, sessionLink, when } from "../parts/labels.js";
import { empty, loaded } from "../parts/region.js";
import { section } from "./table.js";
import { useList } from "./uses.js";

const nameOf = ({ lastFailure }) => `${lastFailure.session}#${lastFailure.position}`;
const textOf = (group) => (group.kind === "command" ? group.command : group.rule ? `lint rule ${group.rule}` : group.errorLine);

export async function failuresPanel(params, ask) {
  const by = params.by === "command" ? "command" : "error";
  const grouping = segments("by", [["error", "Errors"], ["command", "Commands"]]);
  grouping.update({ by });
  const { items, total } = await ask("/api/failures", { by });
  const title = total > items.length ? `The ${items.length} most widespread of ${number(total)}` : counted(total, `recurring ${by}`);
  const head = h(".section-head", h("h2.label", title), grouping.node);
  if (!total) return [head, empty(`No ${by} failed twice here`, "Widen the filters to look further back.")];

  const chosen = items.find((group) => nameOf(group) === params.group) ?? items[0];
  const { session: id, position: at } = chosen.lastFailure;
  const alike = await ask("/api/failures/alike", { id, at, by, ...(chosen.rule && { rule: chosen.rule }), ...pick(params, ["limit"]) });
  const sequel = loaded("", async () => whatFollowed((await ask("/api/fix", { id, at })).items[0]));
  return h(
    ".split",
    h("section", head, h(".card", items.map((group) => groupRow(group, group === chosen)))),
    h(".panel.evidence", sequel, useList(counted(alike.total, "failure"), alike)),
  );
}

function groupRow(group, isCurrent) {
  return h(
    "a.row.failure-row",
    { href: linkWith({ group: nameOf(group), limit: null }), "aria-current": String(isCurrent) },
    h("b", `${number(group.failureCount)}×`),
    h(".lead", h("span.gist.mono", { title: textOf(group) }, textOf(group)), group.passedSince && h("span.badge.good", "passed since")),
    facts(counted(group.sessionCount, "session"), [...new Set(group.projects.map(lastSegment))].join(", "), when(group.lastFailedAt)),
  );
}

function whatFollowed(found) {
  if (!found?.cured) return section("What followed", null, h(".card", h("p.hint", "No session shows this failing call pass afterwards.")));
  const omitted = Number(found.omittedStepCount) > 0 && h("p.hint", `and ${counted(found.omittedStepCount, "other step")}`);
  const between = found.steps.filter(({ source }) => source.position !== found.passed?.source.position);
  const verdict = h("p.hint", `${found.cure.summary} (${found.cure.confidence} confidence)`);
  const steps = [verdict, step(found.failure), between.map((one) => step(one)), omitted, found.passed && step(found.passed, "passed")];
  return section("What followed the last one", when(found.failure.source.observedAt), h(".card.steps", steps));
}

function step({ source, tool, command, state, exitCode, diffs: files }, outcome) {
  const line = h(
    ".lead",
    h("span.name", tool),
    h("span.gist.mono", command ?? files.map(({ path }) => lastSegment(path)).join(", ")),
    state === "failed" && failedBadge(exitCode),
    outcome === "passed" && h("span.badge.good", "passed"),
  );
  return h(".step", sessionLink(source.session, source.position, line), diffs(files));
}
