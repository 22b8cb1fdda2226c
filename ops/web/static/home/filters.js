import { fill, h } from "../lib/dom.js";
import { link, linkWith, pick } from "../lib/route.js";
import { field, menu, segments, toolbar } from "../parts/controls.js";

export const SESSION_FILTERS = ["agent", "project", "host", "since", "until"];
const FILTERS = [...SESSION_FILTERS, "session", "in", "tool", "file"];
export const SEARCH_PARAMS = ["q", ...FILTERS];

const PLACES = [
  ["", "All"],
  ["prompt", "Prompts"],
  ["answer", "Answers"],
  ["thinking", "Thinking"],
  ["input", "Tool input"],
  ["output", "Output"],
  ["error", "Errors"],
];

export const sessionFilters = () => [
  menu("project", "All projects"),
  menu("agent", "All agents"),
  menu("host", "All hosts"),
  field("since", "Since", { title: "Since: 7d, 12h, yesterday or 2026-10-30", suggested: ["today", "yesterday", "7d", "30d", "90d"] }),
  field("until", "Until", { title: "Until: a date includes its day" }),
];

export function filterBar() {
  const sessions = toolbar(...sessionFilters(), clearing());
  const events = toolbar(
    segments("in", PLACES),
    field("tool", "Tool", { title: "Only calls of this tool" }),
    field("file", "File", { title: "Only calls that read or changed this file" }),
  );
  function update(params) {
    sessions.update(params);
    events.update(params);
    events.node.hidden = !params.q?.trim();
  }
  return { node: h(".filters", sessions.node, events.node), update };
}

function clearing() {
  const node = h("span.clearing");
  const update = (params) =>
    fill(
      node,
      params.session && h("a.badge", { href: linkWith({ session: null }) }, `in ${params.session} ×`),
      FILTERS.some((name) => params[name]) && h("a", { href: link("", pick(params, ["q"])) }, "Clear filters"),
    );
  return { node, update };
}
