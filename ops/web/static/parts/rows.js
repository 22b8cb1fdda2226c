// Sessions and search hits as rows of a list.

import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { link } from "../lib/route.js";
import { withFailing } from "./failing.js";
import { agentBadge, facts, hostBadge, pathLabel, star, tagBadges, when } from "./labels.js";
import { marked } from "./marks.js";

const NARROW_LEAD = 30;
const PULL_REQUESTS_NAMED = 2;

export function sessionRow(session, { withProject = false } = {}) {
  const row = h(
    "a.row.session-row",
    { href: link("session", { id: session.name }), "data-session": session.name },
    h("span.title", { title: session.title }, star(session), session.title),
    facts(agentBadge(session.agent), hostBadge(session.host), h("span.prompts", counted(session.prompts, "prompt")), when(session.at)),
    h(
      "span.outcome",
      withProject && session.projectName && h("span.project-name", pathLabel(session.projectName, session.project)),
      session.branch && h("span.branch.mono", { title: `Branch ${session.branch}` }, session.branch),
      commitBadge(session),
      pullRequestBadges(session.pullRequests ?? []),
      h("span.failing"),
      tagBadges(session),
    ),
  );
  return withFailing(row);
}

function commitBadge({ commits, latestCommits }) {
  if (!commits) return null;
  const left = commits - latestCommits.length;
  return h("span.badge.commits", { title: [...latestCommits, ...(left ? [`and ${left} more`] : [])].join("\n") }, counted(commits, "commit"));
}

function pullRequestBadges(requests) {
  const badge = (label, named) => h("span.badge.good", { title: named.map(({ title, address }) => title ?? address).join("\n") }, label);
  if (requests.length > PULL_REQUESTS_NAMED) return badge(counted(requests.length, "PR"), requests);
  return requests.toReversed().map((request) => badge(`PR #${request.address.split("/").at(-1)}`, [request]));
}

/** `search` is what found it, and goes along so that the other hits stay at hand. */
export function hitRow(hit, search, { narrow = innerWidth < 760 } = {}) {
  const { session } = hit;
  return hitLink(
    hit,
    search,
    narrow,
    facts(
      h("span.title", session.title),
      agentBadge(session.agent),
      hostBadge(session.host),
      session.projectName && h("span.extra", session.projectName),
      hitFacts(hit),
      when(hit.at ?? session.at),
    ),
  );
}

/** A hit below a heading that names its session. */
export function groupedHitRow(hit, search) {
  const subagent = hit.parent && h("span.subagent", `sub-agent: ${hit.session.title}`);
  return hitLink(hit, search, innerWidth < 760, facts(hitFacts(hit), subagent));
}

function hitLink(hit, search, narrow, about) {
  const { name } = hit.session;
  return h(
    "a.row.hit-row",
    { href: link("session", { id: name, at: hit.position, ...search }), "data-hit": hitName(name, hit.position), "data-match": hit.match },
    h("span.place", { "data-place": hit.place }, hit.place),
    h("span.snippet", { class: hit.tool && "mono" }, marked(hit.snippet, hit.marks, narrow ? NARROW_LEAD : Infinity)),
    about,
  );
}

function hitFacts({ tool, match, missing, onlyInArchive }) {
  return [
    tool && h("span.extra.mono", tool),
    match !== "exact" && h("span.fit", { "data-match": match }, missing.length ? `${match}, without ${missing.join(", ")}` : match),
    onlyInArchive && h("span.extra", "only in the archive"),
  ];
}

export const hitName = (session, position) => `${session}#${position}`;
