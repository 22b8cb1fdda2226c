import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { linkWith } from "../lib/route.js";
import { moreLink } from "../parts/controls.js";
import { empty } from "../parts/region.js";
import { sessionRow } from "../parts/rows.js";

const nothing = () => empty("No session fits these filters", "Widen the time, or choose another agent, project or host.");

export function projectList({ total, projects }) {
  if (!total) return nothing();
  return [
    h("h2.label", "Recent sessions by project", h("a", { href: linkWith({ all: 1, limit: null }) }, "By time")),
    projects.map(projectCard),
    total > projects.length && moreLink(`Show more of ${counted(total, "project")}`, projects.length * 3),
  ];
}

export function sessionList({ total, sessions }, { project }) {
  if (!total) return nothing();
  const grouped = h("a", { href: linkWith({ all: null, project: null, limit: null }) }, "By project");
  return [
    h("h2.label", counted(total, "session"), grouped),
    h(".card", sessions.map((session) => sessionRow(session, { withProject: !project }))),
    total > sessions.length && moreLink(`Show more (${number(total - sessions.length)} left)`, sessions.length * 3),
  ];
}

function projectCard({ path, name, count, sessions }) {
  const href = linkWith(path ? { project: path, limit: null } : { all: 1, limit: null });
  return h(
    "section.card.project",
    h("header", h("h3", h("a", { href }, name)), h("span.path.mono", path), h("a.count", { href }, counted(count, "session"))),
    sessions.map((session) => sessionRow(session)),
  );
}
