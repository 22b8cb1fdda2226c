import { fill, h } from "../lib/dom.js";
import { EVENT_FILTERS, SESSION_FILTERS } from "../lib/filters.js";
import { link, linkWith, pick } from "../lib/route.js";
import { field, menu, segments, toggle, toolbar } from "../parts/controls.js";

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
  menu("branch", "All branches"),
  menu("agent", "All agents"),
  menu("host", "All hosts"),
  menu("tag", "All tags"),
  toggle("starred", "★ Starred"),
  field("since", "Since", { title: "Since: 7d, 12h, yesterday or 2026-10-30", suggested: ["today", "yesterday", "7d", "30d", "90d"] }),
  field("until", "Until", { title: "Until: a date includes its day" }),
];

const hasAny = (params, names) => names.some((name) => params[name]);

export function filterBar() {
  const sessions = toolbar(...sessionFilters(), remarks(clearLink));
  const events = toolbar(
    segments("in", PLACES),
    field("tool", "Tool", { title: "Only calls of this tool" }),
    field("file", "File", { title: "Only calls that read or changed this file" }),
    remarks((params) => [
      params.session && h("a.badge", { href: linkWith({ session: null, limit: null }) }, `in ${params.session} ×`),
      !params.q?.trim() && h("span.hint", "These narrow your next search."),
    ]),
  );
  function update(params) {
    sessions.update(params);
    events.update(params);
    events.node.hidden = !params.q?.trim() && !hasAny(params, EVENT_FILTERS);
  }
  return { node: h(".filters", sessions.node, events.node), update };
}

function clearLink(params) {
  return hasAny(params, [...SESSION_FILTERS, ...EVENT_FILTERS]) && h("a", { href: link("", pick(params, ["q", "all"])) }, "Clear filters");
}

function remarks(content) {
  const node = h("span.clearing");
  return { node, update: (params) => fill(node, content(params)) };
}
