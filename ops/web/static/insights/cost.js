import { url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, counted, money, number } from "../lib/format.js";
import { link, linkWith, pick } from "../lib/route.js";
import { agentBadge, hostBadge, pathLabel, when } from "../parts/labels.js";
import { moreRows } from "../parts/paging.js";
import { empty } from "../parts/region.js";
import { stackedChart, sum, swatch } from "./chart.js";
import { pullRequestName, SCOPE, WITHIN_COST } from "./filters.js";
import { periods } from "./periods.js";
import { choice, meter, section, sectionHead, table } from "./table.js";

// The colours there are; the last also stands for all smaller groups.
const SERIES = 7;
const GROUP_ROWS = 10;
const MEASURES = {
  usd: { label: "Cost", format: money, formatTick: (usd) => `$${compact(usd)}` },
  tokens: { label: "Tokens", format: compact, formatTick: compact },
};
const GROUPS = { model: "Model", project: "Project", branch: "Branch", pr: "Pull request", agent: "Agent", subagent: "Sub-agent", skill: "Skill", host: "Host" };

export async function costPanel(params, ask) {
  const rows = Math.max(Number(params.rows) || 0, GROUP_ROWS);
  const cost = await ask("/api/cost", { ...pick(params, ["by", "measure", "limit", ...WITHIN_COST]), rows });
  if (!cost.total.responses) return empty("No tokens are recorded here", "Widen the filters. Not every agent logs its token use.");
  const grouping = cost.by === "branch" ? "project,branch" : cost.by;
  const csv = (by, label = "CSV") => h("a", { href: url("/api/cost.csv", { ...pick(params, [...SCOPE, ...WITHIN_COST]), by }), download: true, title: `Save every row by ${by}` }, label);
  return [tiles(cost), overTime(cost, params), groupTable(cost, [csv(grouping), csv(`day,${grouping}`, "CSV by day")]), sessionTable(cost, csv("session"))];
}

const labelOf = ({ label }, by) => (by === "pr" ? pullRequestName(label) : label);
const narrowed = (filters) => linkWith({ ...filters, limit: null, rows: null });

function price({ usd, unpricedTokens }) {
  if (usd === null) return h("span.warning", "unpriced");
  return [money(usd), unpricedTokens > 0 && h("span.warning", { title: `${number(unpricedTokens)} more tokens have no price` }, "+")];
}

const amount = (n) => (n === null ? "–" : h("span", { title: number(n) }, compact(n)));

function tiles({ total, sessionCount, errandCount }) {
  const toSessions = () => document.querySelector(".cost-sessions").scrollIntoView({ behavior: "smooth" });
  const tile = (label, value, note) => h("button.card.tile", { onclick: toSessions, title: "Show the sessions behind it" }, h("span.label", label), h("b", value), h("span.hint", note));
  const input = total.input + total.cacheRead + total.cacheWrite;
  return h(
    ".tiles",
    tile("Estimated cost", price(total), "at list prices"),
    tile("Tokens", amount(total.tokens), `${compact(total.output)} of them output`),
    tile("Read from cache", input ? `${Math.round((100 * total.cacheRead) / input)}%` : "–", `of ${compact(input)} input tokens`),
    tile("Sessions", number(sessionCount - errandCount), errandCount ? `and ${counted(errandCount, "client errand")}` : counted(total.responses, "response")),
  );
}

function overTime({ days, groups, groupCount, measure, by }, params) {
  const nameOf = (group) => [labelOf(group, by), group.projectName].filter(Boolean).join(" · ");
  const names = groups.slice(0, SERIES).map((group, n) => (n === SERIES - 1 && groupCount > SERIES ? "Others" : nameOf(group)));
  // Empty days before the filter's start would pass for days without use.
  const { unit, columns } = periods(days, { padded: !params.since });
  const stacked = columns.map(({ label, year, since, until, days: inside }, n) => ({
    label,
    year,
    // The filters may cut the first and the last column short.
    href: narrowed({ since: (n === 0 && params.since) || since, until: (n === columns.length - 1 && params.until) || until }),
    values: names.map((_, series) => sum(inside.filter(({ group }) => seriesOf(group) === series).map(({ value }) => value))),
  }));
  const measures = Object.entries(MEASURES).map(([name, { label }]) => [name, label]);
  const title = `${MEASURES[measure].label} per ${unit}, by ${GROUPS[by].toLowerCase()}`;
  return h("section", sectionHead(title, choice("measure", measures, measure), choice("by", Object.entries(GROUPS), by)), stackedChart(stacked, names, MEASURES[measure]));
}

const seriesOf = (group) => Math.min(group, SERIES - 1);

function groupTable({ groups, groupCount, by, measure }, sheets) {
  const series = (group) => seriesOf(groups.indexOf(group));
  const name = (group) => [
    swatch(series(group)),
    h("a.row", { href: narrowed({ ...(group.narrow.project && { only: null }), ...group.narrow }), title: group.session ? group.label : group.value }, labelOf(group, by)),
    group.projectName && h("span.hint", group.projectName),
  ];
  const columns = [
    [GROUPS[by], name, "main"],
    ["", (group) => meter(group[measure] ?? 0, groups[0][measure], { series: series(group) }), "share"],
    ["Responses", (group) => number(group.responses), "minor"],
    ["Input", (group) => amount(group.input), "minor"],
    ["Cache read", (group) => amount(group.cacheRead), "minor"],
    ["Cache write", (group) => amount(group.cacheWrite), "minor"],
    ["Output", (group) => amount(group.output), "minor"],
    ["Tokens", (group) => amount(group.tokens)],
    ["Cost", price],
  ];
  const rows = table(columns, groups);
  return h(".cost-groups", section(`${MEASURES[measure].label} by ${GROUPS[by].toLowerCase()}`, h("span.links", sheets), rows, moreRows("rows", groups.length, groupCount)));
}

function sessionTable({ sessions, sessionCount, measure }, csv) {
  const columns = [
    ["Session", ({ session }) => h("a.row", { href: link("session", { id: session.name }), title: session.title }, session.title), "main"],
    ["Agent", ({ session }) => [agentBadge(session.agent), " ", hostBadge(session.host)], "minor words"],
    ["Project", ({ session }) => session.projectName && pathLabel(session.projectName), "minor words"],
    ["When", ({ session }) => when(session.at), "minor"],
    ["Tokens", (row) => amount(row.tokens)],
    ["Cost", price],
  ];
  const title = `Sessions by ${MEASURES[measure].label.toLowerCase()}, with their sub-agents`;
  return h(".cost-sessions", section(title, csv, table(columns, sessions), moreRows("limit", sessions.length, sessionCount)));
}
