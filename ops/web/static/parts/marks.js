import { h } from "../lib/dom.js";

const MOST_MARKS = 2000;

/**
 * `spans` count code points, as the server does; JavaScript's own indexes count UTF-16 units.
 * At most `lead` characters stay before the first mark, so that a narrow row still shows it.
 */
export function marked(text, spans, lead = Infinity) {
  const characters = [...text];
  const first = spans[0]?.[0] ?? 0;
  if (first > lead) {
    const space = characters.slice(first - lead, first).indexOf(" ");
    characters.fill("", 0, first - lead + space + 1)[0] = "…";
  }
  // A word joiner keeps the ellipsis from taking a line of its own.
  if (characters[0] === "…") characters[0] += "\u2060";
  return withMarks(characters, spans, (part) => part.join(""));
}

/** Marks what `pattern` matches in the text below `root`, and returns the first mark. */
export function markMatches(root, pattern) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) if (!walker.currentNode.parentElement.closest("mark, button")) texts.push(walker.currentNode);
  for (const node of texts) {
    const spans = [...node.data.matchAll(pattern)].slice(0, MOST_MARKS).map((match) => [match.index, match.index + match[0].length]);
    if (spans.length) node.replaceWith(h("span", withMarks(node.data, spans, String)));
  }
  return root.querySelector("mark");
}

function withMarks(units, spans, toText) {
  const parts = spans.flatMap(([start, end], n) => [
    toText(units.slice(spans[n - 1]?.[1] ?? 0, start)),
    h("mark", toText(units.slice(start, end))),
  ]);
  return [...parts, toText(units.slice(spans.at(-1)?.[1] ?? 0))];
}
