import { fill, h } from "../lib/dom.js";
import { compact, counted, money, number } from "../lib/format.js";
import { link, linkWith, pick } from "../lib/route.js";
import { moreLink, segments } from "../parts/controls.js";
import { agentBadge, when } from "../parts/labels.js";
import { empty } from "../parts/region.js";
import { stackedChart, sum, swatch } from "./chart.js";
import { periods } from "./periods.js";
import { meter, section, table } from "./table.js";

// The colours there are; the last also stands for all smaller groups.
const SERIES = 7;
const GROUP_ROWS = 10;
const MEASURES = {
  usd: { label: "Cost", format: money, formatTick: (usd) => `$${compact(usd)}` },
  tokens: { label: "Tokens", format: compact, formatTick: compact },
};
const GROUPS = [["model", "Model"], ["project", "Project"], ["agent", "Agent"]];

export async function costPanel(params, ask) {
  const cost = await ask("/api/cost", pick(params, ["by", "measure", "model", "limit"]));
  if (!cost.total.responses) return empty("No tokens are recorded here", "Widen the filters. Not every agent logs its token use.");
  const { by, measure } = cost;
  const choices = [segments("measure", Object.entries(MEASURES).map(([name, { label }]) => [name, label])), segments("by", GROUPS)];
  choices.forEach((choice) => choice.update({ by, measure }));
  return [tiles(cost), overTime(cost, choices, params), groupTable(cost), sessionTable(cost)];
}

function price({ usd, unpricedTokens }) {
  if (usd === null) return h("span.warning", "unpriced");
  return [money(usd), unpricedTokens > 0 && h("span.warning", { title: `${number(unpricedTokens)} more tokens have no price` }, "+")];
}

const amount = (n) => (n === null ? "–" : h("span", { title: number(n) }, compact(n)));

function tiles({ total, sessionCount }) {
  const toSessions = () => document.querySelector(".cost-sessions").scrollIntoView({ behavior: "smooth" });
  const tile = (label, value, note) => h("button.card.tile", { onclick: toSessions, title: "Show the sessions behind it" }, h("span.label", label), h("b", value), h("span.hint", note));
  const input = total.input + total.cacheRead + total.cacheWrite;
  return h(
    ".tiles",
    tile("Estimated cost", price(total), "at list prices"),
    tile("Tokens", amount(total.tokens), `${compact(total.output)} of them output`),
    tile("Read from cache", input ? `${Math.round((100 * total.cacheRead) / input)}%` : "–", `of ${compact(input)} input tokens`),
    tile("Sessions", number(sessionCount), counted(total.responses, "response")),
  );
}

function overTime({ days, groups, measure, by }, choices, params) {
  if (!days.length) return null;
  const names = groups.slice(0, SERIES).map(({ label }, n) => (n === SERIES - 1 && groups.length > SERIES ? "Others" : label));
  // Empty days before the filter's start would pass for days without use.
  const { unit, columns } = periods(days, { padded: !params.since });
  const stacked = columns.map(({ label, since, until, days: inside }) => ({
    label,
    href: linkWith({ since, until, limit: null }),
    values: names.map((_, series) => sum(inside.filter(({ group }) => seriesOf(group) === series).map(({ value }) => value))),
  }));
  const title = `${MEASURES[measure].label} per ${unit}, by ${by}`;
  return h("section", h(".section-head", h("h2.label", title), choices.map(({ node }) => node)), stackedChart(stacked, names, MEASURES[measure]));
}

const seriesOf = (group) => Math.min(group, SERIES - 1);

function groupTable({ groups, by, measure }) {
  const series = (group) => seriesOf(groups.indexOf(group));
  const name = (group) => (group.value ? h("a.row", { href: linkWith({ [by]: group.value, limit: null }), title: group.value }, group.label) : group.label);
  const columns = [
    [GROUPS.find(([known]) => known === by)[1], (group) => [swatch(series(group)), name(group)], "main"],
    ["", (group) => meter(group[measure] ?? 0, groups[0][measure], { series: series(group) }), "share"],
    ["Responses", (group) => number(group.responses), "minor"],
    ["Input", (group) => amount(group.input), "minor"],
    ["Cache read", (group) => amount(group.cacheRead), "minor"],
    ["Cache write", (group) => amount(group.cacheWrite), "minor"],
    ["Output", (group) => amount(group.output), "minor"],
    ["Tokens", (group) => amount(group.tokens)],
    ["Cost", price],
  ];
  const showAll = () => fill(node, table(columns, groups));
  const more = groups.length > GROUP_ROWS && h("button.quiet.more", { onclick: showAll }, `Show all ${counted(groups.length, by)}`);
  const node = h("section", table(columns, groups.slice(0, GROUP_ROWS)), more);
  return node;
}

function sessionTable({ sessions, sessionCount, measure }) {
  const columns = [
    ["Session", ({ session }) => h("a.row", { href: link("session", { id: session.name }) }, session.title), "main"],
    ["Agent", ({ session }) => agentBadge(session.agent), "minor words"],
    ["Project", ({ session }) => session.projectName, "minor words"],
    ["When", ({ session }) => when(session.at), "minor"],
    ["Tokens", (row) => amount(row.tokens)],
    ["Cost", price],
  ];
  const more = sessionCount > sessions.length && moreLink(`Show more of ${counted(sessionCount, "session")}`, sessions.length * 4);
  const title = `Sessions by ${MEASURES[measure].label.toLowerCase()}, with their sub-agents`;
  return h(".cost-sessions", section(title, null, table(columns, sessions), more));
}
