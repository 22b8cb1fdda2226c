// The calls behind a count.

import { h } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { moreLink } from "../parts/controls.js";
import { agentBadge, facts, failedBadge, when } from "../parts/labels.js";
import { section } from "./table.js";

const MOST_USES = 500;

export function useList(title, { total, uses }) {
  const more = total > uses.length && uses.length < MOST_USES && moreLink("Show more", uses.length * 3);
  return section(`${title}, newest first`, null, h(".card.uses", uses.map(useRow)), more);
}

function useRow({ session, position, at, text, failed, exitCode }) {
  return h(
    "a.row",
    { href: link("session", { id: session.name, at: position }) },
    h(".lead", h("span.gist.mono", text || "(no input)"), failed && failedBadge(exitCode)),
    facts(h("span.title", session.title), agentBadge(session.agent), when(at)),
  );
}
