// The stand-up of `backlore recap`. It has a period of its own, since a list's may span years.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { day, hoursAndMinutes, money } from "../lib/format.js";
import { current, link, pick } from "../lib/route.js";
import { pathLabel } from "../parts/labels.js";
import { copy } from "../parts/overlays.js";
import { region } from "../parts/region.js";

const FOLLOWED = ["agent", "project", "only", "host", "branch", "tag", "starred"];
const PERIODS = new Map([
  ["", ["Since last workday", {}]],
  ["today", ["Today", { since: "today" }]],
  ["week", ["This week", { since: "this week" }]],
  ["last-week", ["Last week", { since: "last week", until: "last week" }]],
]);
const [PROJECTS_SHOWN, ITEMS_SHOWN] = [3, 3];

export function recapPanel() {
  const options = [...PERIODS].map(([value, [label]]) => h("option", { value, selected: value === localStorage.getItem("recap") }, label));
  const period = h("select.quiet", { "aria-label": "Period of the recap", onchange: choose }, options);
  const copier = h("button.quiet", { title: "Copy the recap as Markdown", hidden: true, onclick: () => copy(markdown) }, "Copy");
  const body = region(".card");
  const node = h("section.recap", { hidden: true }, h("h2.label", "Recap", h("span", period, copier)), body.node);
  // The folds that the reader has opened, which a refresh must not close.
  const opened = new Set();
  let markdown = "";

  function choose() {
    localStorage.setItem("recap", period.value);
    show();
  }

  function show(how) {
    const { params } = current();
    node.hidden = false;
    return body.show(async (signal) => {
      copier.hidden ||= !how?.quietly;
      const recap = await get("/api/recap", { ...pick(params, FOLLOWED), ...PERIODS.get(period.value)[1] }, signal);
      markdown = recap.markdown;
      copier.hidden = !markdown;
      return markdown ? content(recap) : h("p.hint", "No session was active then.");
    }, how);
  }

  function content({ startedAt, endedAt, projects, ...whole }) {
    const days = period.value === "last-week" ? `${day(startedAt)} to ${day(new Date(endedAt) - 1)}` : `Since ${day(startedAt)}`;
    const isPartial = projects.some((project) => project.unpricedTokens);
    return [
      h("header", h("span", days), projects.length > 1 && figures(whole, isPartial)),
      firstOf(projects.map(projectPart), PROJECTS_SHOWN, "projects"),
    ];
  }

  function projectPart({ project, name, asked, done, open, ...spent }) {
    const part = ([heading, items]) =>
      items.length > 0 && [h("h4", heading), h(".recap-items", firstOf(items.map(itemLink), ITEMS_SHOWN, `${project} ${heading}`))];
    return h(
      ".recap-project",
      h("header", h("h3", pathLabel(name, project)), figures(spent, spent.unpricedTokens)),
      Object.entries({ Asked: asked, Done: done, Open: open }).map(part),
    );
  }

  function firstOf(nodes, most, key) {
    if (nodes.length <= most + 1) return nodes;
    const ontoggle = ({ target }) => (target.open ? opened.add(key) : opened.delete(key));
    const summary = h("summary", { "data-key": key }, `${nodes.length - most} more`);
    return [nodes.slice(0, most), h("details", { open: opened.has(key), ontoggle }, summary, nodes.slice(most))];
  }

  return { node, show };
}

function figures({ activeMinutes, usd }, isPartial) {
  const price = usd !== null && money(usd) + (isPartial ? " + unpriced" : "");
  return h("span.spent", { title: "Active time, and the cost at list prices" }, [hoursAndMinutes(activeMinutes), price].filter(Boolean).join(" · "));
}

function itemLink({ kind, text, reference, session, position }) {
  const label = {
    "pull-request": () => h("span.badge.good", `PR #${reference.split("/").at(-1)}`),
    failing: () => h("span.badge.bad", "failing"),
  }[kind]?.();
  const words = text || (kind === "commit" && reference?.slice(0, 8));
  return h("a", { href: link("session", { id: session, at: position || null }), title: text }, label && [label, " "], words);
}
