import { h } from "../lib/dom.js";

const MOST_MARKS = 2000;

/** `spans` count code points, as the server does; JavaScript's own indexes count UTF-16 units. */
export function marked(text, spans) {
  return withMarks([...text], spans, (part) => part.join(""));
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
