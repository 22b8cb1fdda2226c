import { h } from "../lib/dom.js";
import { linkWith } from "../lib/route.js";
import { agentBadge, facts, pathLabel, sessionLink, when } from "../parts/labels.js";
import { prose } from "../parts/prose.js";
import { draftOf } from "./draft.js";
import { KINDS } from "./form.js";

const FOLDED_ABOVE_CHARACTERS = 700;
const narrowed = (filter) => linkWith({ ...filter, limit: null, entry: null });

/** `unfolded` is the set of the ids whose whole body is shown, and `form` a follow-up that is being written. */
export function entryCard(entry, { selected, unfolded, form, followUp, toggle }) {
  const long = entry.characters > FOLDED_ABOVE_CHARACTERS && !selected && !unfolded.has(entry.id);
  const session = entry.kind === "handoff" && entry.refs.find((ref) => ref.session)?.session;
  const body = entry.tree.length > 0 && h(".body", { class: long && "folded" }, prose(entry.tree, { session }));
  const unfold = (event) => {
    unfolded.add(entry.id);
    body.classList.remove("folded");
    event.target.closest(".entry").focus({ preventScroll: true });
    event.target.remove();
  };
  const kind = h("span.badge.kind", { "data-kind": entry.kind }, new Map(KINDS).get(entry.kind) ?? entry.kind);
  const state = entry.open !== null && h("span.badge.openness", { class: entry.open && "good" }, entry.open ? "open" : "closed");
  return h(
    "article.card.entry.row",
    { class: selected && "selected", tabindex: -1, "data-key": entry.id || null },
    h("header", kind, h("h3", entry.title), state),
    body,
    body && long && h("button.quiet", { onclick: unfold }, "Show all"),
    entry.refs.length > 0 && h("ul.refs", entry.refs.map((ref) => h("li", reference(ref)))),
    h(
      "footer",
      facts(
        h("a", { href: narrowed({ agent: entry.agent }) }, agentBadge(entry.agent)),
        entry.project ? h("a", { href: narrowed({ project: entry.project }), title: entry.cwd }, entry.projectName) : "all projects",
        when(entry.at),
        ...entry.tags.map((tag) => h("a", { href: narrowed({ tag }) }, `#${tag}`)),
        entry.followedBy && h("a", { href: linkWith({ entry: entry.followedBy }) }, "Followed up ↑"),
      ),
      // An entry that was written by hand may have no id for another to name.
      entry.id && !form && actions(entry, followUp, toggle),
    ),
    form,
  );
}

function actions(entry, followUp, toggle) {
  // After the first click of a double click, the opposite button stands in its place.
  const onclick = (event) => event.detail < 2 && toggle(entry);
  return h(
    ".buttons",
    h("button.quiet", { onclick: () => followUp(entry), title: "Write an entry that refers to this one" }, draftOf(entry) ? "Follow up (draft)" : "Follow up"),
    entry.open !== null && h("button.quiet", { onclick }, entry.open ? "Close" : "Reopen"),
  );
}

function reference({ text, title, session, position, entry }) {
  if (session) return sessionLink(session, position, "Session: ", title);
  if (entry) return h("a", { href: linkWith({ entry }) }, "Entry: ", title);
  if (/^https?:\/\//i.test(text)) return h("a", { href: text, target: "_blank", rel: "noreferrer" }, text);
  return h("code", pathLabel(text));
}
