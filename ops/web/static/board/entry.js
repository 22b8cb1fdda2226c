import { h } from "../lib/dom.js";
import { lastSegment } from "../lib/format.js";
import { link, linkWith } from "../lib/route.js";
import { agentBadge, facts, sessionLink, when } from "../parts/labels.js";
import { prose } from "../parts/prose.js";

const FOLDED_ABOVE_CHARACTERS = 700;

export function entryCard(entry, { selected, followUp }) {
  const long = entry.characters > FOLDED_ABOVE_CHARACTERS && !selected;
  const session = entry.kind === "handoff" && entry.refs.find((ref) => ref.session)?.session;
  const body = entry.tree.length > 0 && h(".body", { class: long && "folded" }, prose(entry.tree, { session }));
  const unfold = (event) => {
    body.classList.remove("folded");
    event.target.remove();
  };
  return h(
    "article.card.entry.row",
    { class: selected && "selected", tabindex: -1 },
    h("header", h("span.badge.kind", { "data-kind": entry.kind }, entry.kind), h("h3", entry.title)),
    body,
    long && h("button.quiet", { onclick: unfold }, "Show all"),
    entry.refs.length > 0 && h("ul.refs", entry.refs.map((ref) => h("li", reference(ref)))),
    h(
      "footer",
      facts(
        h("a", { href: linkWith({ agent: entry.agent }) }, agentBadge(entry.agent)),
        entry.cwd ? h("a", { href: linkWith({ project: entry.cwd }), title: entry.cwd }, lastSegment(entry.cwd)) : "all projects",
        when(entry.at),
        ...entry.tags.map((tag) => h("a", { href: linkWith({ q: tag }) }, `#${tag}`)),
        entry.followedBy && h("a", { href: link("board", { entry: entry.followedBy }) }, "Followed up ↑"),
      ),
      h("button.quiet", { onclick: () => followUp(entry), title: "Write an entry that refers to this one" }, "Follow up"),
    ),
  );
}

function reference({ text, title, session, position, entry }) {
  if (session) return sessionLink(session, position, "Session: ", title);
  if (entry) return h("a", { href: link("board", { entry }) }, "Entry: ", title);
  if (/^https?:\/\//i.test(text)) return h("a", { href: text, target: "_blank", rel: "noreferrer" }, text);
  return h("code", text);
}
