import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { linkWith } from "../lib/route.js";
import { moreLink } from "../parts/controls.js";
import { pathLabel } from "../parts/labels.js";
import { empty } from "../parts/region.js";
import { sessionRow } from "../parts/rows.js";

const nothing = () => empty("No session fits these filters", "Widen the time, or take a filter away.");

export function projectList({ total, projects, nextLimit }) {
  if (!total) return nothing();
  return [
    h("h2.label", "Recent sessions by project", h("a", { href: linkWith({ all: 1, limit: null }) }, "By time")),
    projects.map(projectCard),
    rest(total - projects.length, "project", nextLimit),
  ];
}

export function sessionList({ total, sessions, nextLimit, project }, { only }) {
  const isOneProject = project && (only || (project.path && project.alone === project.withBelow));
  const grouped = h("a", { href: linkWith({ all: null, project: null, only: null, limit: null }) }, "By project");
  const list = total > 0 && [
    h("h2.label", counted(total, "session"), grouped),
    h(".card", sessions.map((session) => sessionRow(session, { withProject: !isOneProject }))),
    rest(total - sessions.length, "session", nextLimit),
  ];
  return [project && projectHeading(project, only), list || nothing()];
}

function rest(left, noun, nextLimit) {
  if (nextLimit) return moreLink(`Show more (${counted(left, noun)} left)`, nextLimit);
  return left > 0 && h("p.footnote", `${counted(left, `older ${noun}`)} left out. Set Until to reach them.`);
}

function projectHeading({ name, path, alone, withBelow }, only) {
  const other = (label, count, changes) => h("a.other", { href: linkWith({ ...changes, limit: null }) }, `${label}: ${number(count)}`);
  const hasBelow = withBelow > alone;
  return h(
    "header.project-head",
    h("h1", name, hasBelow && !only && h("span.hint", " and the projects below it")),
    path && h("span.path.mono", pathLabel(path)),
    hasBelow && (only ? other("With the projects below it", withBelow, { only: null }) : other("Without them", alone, { only: 1 })),
  );
}

function projectCard({ path, filter, name, count, sessions }) {
  const href = linkWith({ project: filter, only: 1, limit: null });
  return h(
    "section.card.project",
    h("header", h("h3", h("a", { href }, pathLabel(name))), path && h("span.path.mono", pathLabel(path)), h("a.count", { href }, counted(count, "session"))),
    sessions.map((session) => sessionRow(session)),
  );
}
