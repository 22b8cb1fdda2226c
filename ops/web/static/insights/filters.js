import { sessionFilters } from "../home/filters.js";
import { fill, h } from "../lib/dom.js";
import { SESSION_FILTERS } from "../lib/filters.js";
import { go, link, linkWith, pick } from "../lib/route.js";
import { field, toolbar } from "../parts/controls.js";

/** These hold in every tab. */
export const SCOPE = [...SESSION_FILTERS, "session"];
/** These keep one group of the cost, and mean nothing in another tab. */
export const WITHIN_COST = ["model", "pr", "skill", "subagent", "branchless"];

// A label, and what it puts into Since and Until.
const PERIODS = [
  ["All time", "", ""],
  ["Today", "today", ""],
  ["Yesterday", "yesterday", "yesterday"],
  ["Last 7 days", "7d", ""],
  ["Last 30 days", "30d", ""],
  ["This week", "this week", ""],
  ["Last week", "last week", "last week"],
  ["This month", "this month", ""],
  ["Last month", "last month", "last month"],
  ["This year", "this year", ""],
];
const CHIPS = {
  only: () => "without the projects below it",
  session: (name) => `in ${name}`,
  branchless: () => "on no branch",
  model: (name) => name,
  pr: (address) => (address === "none" ? "no pull request" : pullRequestName(address)),
  skill: (name) => (name === "none" ? "no skill" : `skill ${name}`),
  subagent: (name) => (name.includes(":") ? `sub-agent ${name}` : `${name} only`),
};

export const pullRequestName = (address) => address.replace(/^https?:\/\/[^/]+\/(.+?)(?:\/-)?\/(?:pulls?|merge_requests)\/(\d+).*/, "$1#$2");

export function filterBar() {
  const file = field("file", "A file's name or path");
  const chips = h("span.clearing");
  const { node, update } = toolbar(file, ...sessionFilters(), periodMenu());
  node.append(chips);
  return {
    node,
    update(params) {
      update(params);
      if (params.branch && params.branchless) go(linkWith({ branchless: null }), { replace: true });
      file.node.hidden = params.tab !== "files";
      // The end of a path says most.
      if (file.node !== document.activeElement) file.node.scrollLeft = file.node.scrollWidth;
      fill(chips, chipsOf(params));
    },
  };
}

function periodMenu() {
  function choose() {
    const [, since, until] = PERIODS[node.selectedIndex];
    go(linkWith({ since, until, limit: null, rows: null }));
  }
  const options = [...PERIODS.map(([label]) => h("option", label)), h("option", { hidden: true, disabled: true }, "Other times")];
  const node = h("select", { "aria-label": "period", onchange: choose }, options);
  function update({ since = "", until = "" }) {
    const known = PERIODS.findIndex((period) => period[1] === since && period[2] === until);
    node.selectedIndex = known < 0 ? PERIODS.length : known;
    node.classList.toggle("set", known > 0);
  }
  return { node, update };
}

function chipsOf(params) {
  const isShown = (name) => params[name] && (name !== "only" || params.project);
  const chip = (name) => h("a.badge", { href: linkWith({ [name]: null }), title: "Drop this filter" }, `${CHIPS[name](params[name])} ×`);
  const clear = h("a", { href: link("insights", pick(params, ["tab", "by", "measure", "kind"])) }, "Clear filters");
  return [Object.keys(CHIPS).filter(isShown).map(chip), [...SCOPE, ...WITHIN_COST].some(isShown) && clear];
}
