// Search results, with each session's hits under one heading.

import { get, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { link } from "../lib/route.js";
import { moreLink } from "../parts/controls.js";
import { agentBadge, facts, hostBadge, pathLabel, star, tagBadges, when } from "../parts/labels.js";
import { empty } from "../parts/region.js";
import { groupedHitRow, hitName } from "../parts/rows.js";

/**
 * A longer answer is ranked anew, so each one only adds the hits that the shorter ones lack.
 * `replies` holds those that were read already, by their address.
 */
export async function searchResults(search, wanted, replies, signal) {
  const [pages, seen] = [[], new Set()];
  const isNew = ({ session, position }) => seen.size < seen.add(hitName(session.name, position)).size;
  let reply;
  do {
    const asked = { ...search, limit: reply?.nextLimit };
    reply = replies.get(url("/api/search", asked)) ?? (await get("/api/search", asked, signal));
    replies.set(url("/api/search", asked), reply);
    pages.push(reply.hits.filter(isNew));
  } while (reply.nextLimit && reply.nextLimit < 3 * wanted);
  return seen.size ? hitList(pages, reply, search) : nothing(reply, search);
}

function nothing({ scope }, search) {
  const widen = Object.keys(search).length > 1 && h("a.button", { href: link("", { q: search.q }) }, "Search without filters");
  return empty(`Nothing matches “${search.q.trim()}”`, scope, "Try other words, or leave out the quotes.", widen);
}

const mainSession = (hit) => hit.parent ?? hit.session;

function hitList(pages, { more, nextLimit, scope, remarks }, search) {
  const hits = pages.flat();
  const count = `${counted(hits.length, "hit")} in ${counted(new Set(hits.map((hit) => mainSession(hit).name)).size, "session")}`;
  return [
    h("h2.label", more ? `The first ${count}` : count),
    remarks.map((remark) => h("p.remark", remark)),
    sections(pages, search),
    nextLimit ? moreLink("Show more hits", nextLimit) : more && h("p.remark", "There are more. Add a word or a filter to reach them."),
    h("p.footnote", scope),
  ];
}

/** Hits in which the last word goes on stand apart from the others. */
function sections(pages, search) {
  const longer = `Longer words that begin with “${search.q.trim().split(/\s+/).at(-1)}”`;
  const shown = [];
  let wasLonger = false;
  for (const run of pages.flatMap((page) => runsOf(page, (hit) => hit.isCompletion))) {
    const [{ isCompletion }] = run;
    if (isCompletion !== wasLonger) shown.push(h("h3.label.further", isCompletion ? longer : "Other hits"));
    wasLonger = isCompletion;
    shown.push([...Map.groupBy(run, (hit) => mainSession(hit).name).values()].map((own) => sessionCard(own, search)));
  }
  return shown;
}

function runsOf(items, keyOf) {
  const runs = [];
  items.forEach((item, n) => (n && keyOf(item) === keyOf(items[n - 1]) ? runs.at(-1).push(item) : runs.push([item])));
  return runs;
}

function sessionCard(hits, search) {
  const session = mainSession(hits[0]);
  const isPartial = hits.every((hit) => hit.match === "partial");
  const heading = h(
    "header",
    h("h3", h("a", { href: link("session", { id: hits[0].session.name, at: hits[0].position, ...search }), title: session.title }, star(session), session.title)),
    isPartial && h("span.badge.warning", { title: "Its hits have only some of the words" }, "partial"),
    tagBadges(session),
    facts(
      session.projectName && h("span.project-name", pathLabel(session.projectName, session.project)),
      agentBadge(session.agent),
      hostBadge(session.host),
      when(Math.max(...hits.map((hit) => hit.at ?? 0)) || session.at),
      !search.session && h("a.within", { href: link("", { ...search, session: session.name }), title: "Search this session alone" }, "all its hits"),
    ),
  );
  return h("section.card.hit-group", { class: isPartial && "partial" }, heading, hits.map((hit) => groupedHitRow(hit, search)));
}
