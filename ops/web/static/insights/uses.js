// The calls behind a count.

import { h } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { agentBadge, facts, failedBadge, hostBadge, when } from "../parts/labels.js";
import { moreRows, paged } from "../parts/paging.js";
import { section } from "./table.js";

const FIRST_USES = 15;

export const loadUses = (ask, params) => paged(ask, "uses", FIRST_USES, params.limit);

export function useList(title, { total, uses }) {
  return section(`${title}, newest first`, null, h(".card.uses", uses.map(useRow)), moreRows("limit", uses.length, total));
}

/** A skill's load has no text of its own. */
function useRow({ session, position, at, text, failed, exitCode }) {
  return h(
    "a.row",
    { href: link("session", { id: session.name, at: position }) },
    h(".lead", h("span.gist", { class: text && "mono", title: text || null }, text || session.title), failed && failedBadge(exitCode)),
    facts(text ? h("span.title", session.title) : session.projectName, agentBadge(session.agent), hostBadge(session.host), when(at)),
  );
}
