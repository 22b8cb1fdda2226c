import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { linkWith } from "../lib/route.js";
import { facts, when } from "../parts/labels.js";
import { moreRows, paged } from "../parts/paging.js";
import { empty } from "../parts/region.js";
import { episode } from "./episode.js";
import { choice, section, sectionHead, split } from "./table.js";
import { loadUses, useList } from "./uses.js";

const FIRST_GROUPS = 15;
const textOf = (group) => (group.kind === "command" ? group.command : group.rule ? `lint rule ${group.rule}` : group.errorLine);

export async function failuresPanel(params, ask) {
  const by = params.by === "command" ? "command" : "error";
  const { items, total } = await paged((page) => ask("/api/failures", { by, ...page }), "items", FIRST_GROUPS, params.rows);
  const head = sectionHead(`${counted(total, `recurring ${by}`)}, those of most sessions first`, choice("by", [["error", "Errors"], ["command", "Commands"]], by));
  if (!total) return h("section", head, empty(`No ${by} failed twice here`, "Widen the filters to look further back."));

  const chosen = items.find(({ key }) => key === params.group) ?? items[0];
  const group = chosen.key;
  const [cases, alike] = await Promise.all([ask("/api/failures/cases", { group }), loadUses((page) => ask("/api/failures/alike", { group, ...page }), params)]);
  const rows = h(".card", { "data-scroll": by }, items.map((one) => groupRow(one, one === chosen)));
  return split(h("section", head, rows, moreRows("rows", items.length, total)), group, episodes(cases), useList(counted(alike.total, "failure"), alike));
}

function groupRow(group, isCurrent) {
  const passed = group.passedSince && h("span.badge.good", { title: "The check that failed last has passed since" }, "passed since");
  return h(
    "a.row.failure-row",
    { href: linkWith({ group: group.key, limit: null }), "aria-current": String(isCurrent), "data-key": group.key },
    h("b", `${number(group.failureCount)}×`),
    h(".lead", h("span.gist.mono", { title: textOf(group) }, textOf(group)), passed),
    facts(counted(group.sessionCount, "session"), group.projectNames.join(", "), when(group.lastFailedAt)),
  );
}

/** The last time comes first, since the row's badge speaks of that. */
function episodes({ last, usual, sessionsFollowed }) {
  const shared = ({ cure }) => (cure?.count > 1 ? `the same cure in ${cure.count} of the newest ${sessionsFollowed} sessions` : null);
  const shown = (title, one) => section([title, shared(one) && `: ${shared(one)}`], when(one.at), episode(one));
  return [shown("The last time", last), usual && shown("An earlier time", usual)];
}
