// Markdown arrives as a tree: a node is a string, or [tag, attributes, ...children].

import { h } from "../lib/dom.js";
import { sessionLink } from "./labels.js";
import { copy } from "./overlays.js";
import { coloured } from "./syntax.js";

const PLAIN_TAGS = new Set("p ul li blockquote strong em s code br hr h1 h2 h3 h4 h5 h6 thead tbody tr".split(" "));

const cell = (tag) => ({ align }, children) => h(tag, { class: align }, children);
const SPECIAL_TAGS = {
  a: ({ href }, children) => h("a", { href, title: href, target: "_blank", rel: "noreferrer" }, children),
  abbr: ({ title }, children) => h("abbr", { title }, children),
  ol: ({ start }, children) => h("ol", { start }, children),
  pre: ({ language }, [code = ""]) => codeBlock(code, language),
  table: (_, children) => h(".wide", h("table", children)),
  th: cell("th"),
  td: cell("td"),
};

/** In a hand-off from `session`, [#31] names a position in it. */
export function prose(tree, { session } = {}) {
  return h(".prose", tree.map((node) => toNode(node, session)));
}

function withPositions(text, session) {
  return text.split(/\[#(\d+)\]/).map((part, n) => (n % 2 ? sessionLink(session, part, `#${part}`) : part));
}

function toNode(node, session) {
  if (typeof node === "string") return session ? withPositions(node, session) : node;
  const [tag, attributes, ...rest] = node;
  const children = rest.map((child) => toNode(child, ["pre", "code", "a"].includes(tag) ? null : session));
  return SPECIAL_TAGS[tag]?.(attributes, children) ?? h(PLAIN_TAGS.has(tag) ? tag : "span", children);
}

function codeBlock(code, language) {
  const button = h("button.quiet", { onclick: () => copy(code) }, "Copy");
  return h(".code", h("pre", coloured(code, language)), button);
}
