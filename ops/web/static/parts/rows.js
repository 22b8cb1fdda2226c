// Sessions and search hits as rows of a list.

import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { link } from "../lib/route.js";
import { agentBadge, facts, hostBadge, when } from "./labels.js";
import { marked } from "./marks.js";

const NARROW_LEAD = 30;

export function sessionRow(session, { withProject = false } = {}) {
  return h(
    "a.row.session-row",
    { href: link("session", { id: session.name }), "data-session": session.name },
    h("span.title", session.title),
    facts(
      agentBadge(session.agent),
      hostBadge(session.host),
      withProject && session.projectName,
      h("span.prompts", counted(session.prompts, "prompt")),
      when(session.at),
    ),
  );
}

/** `search` is what found it, and goes along so that the other hits stay at hand. */
export function hitRow(hit, search, { narrow = innerWidth < 760 } = {}) {
  const { session } = hit;
  return h(
    "a.row.hit-row",
    { href: link("session", { id: session.name, at: hit.position, ...search }), "data-hit": hitName(session.name, hit.position) },
    h("span.place", { "data-place": hit.place }, hit.place),
    h("span.snippet", { class: hit.tool && "mono" }, marked(hit.snippet, hit.marks, narrow ? NARROW_LEAD : Infinity)),
    facts(
      h("span.title", session.title),
      agentBadge(session.agent),
      hostBadge(session.host),
      session.projectName && h("span.extra", session.projectName),
      hit.tool && h("span.extra.mono", hit.tool),
      hit.match !== "exact" && h("span.fit", { "data-match": hit.match }, hit.missing.length ? `${hit.match}, without ${hit.missing.join(", ")}` : hit.match),
      hit.onlyInArchive && h("span.extra", "only in the archive"),
      when(hit.at ?? session.at),
    ),
  );
}

export const hitName = (session, position) => `${session}#${position}`;
