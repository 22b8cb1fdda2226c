import { fill, h } from "../lib/dom.js";
import { failure } from "../parts/region.js";

/** The end of a side list, which calls `more()` when it is pressed or comes into sight. */
export function listEdge(more) {
  const node = h(".list-edge");
  const observer = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && node.querySelector(":scope > button")?.click());

  async function onclick() {
    fill(node, h("p.hint", "Loading…"));
    await more().catch((error) => error.name === "AbortError" || fill(node, failure(error, onclick)));
  }

  /** Without a label, nothing lies beyond it. */
  function offer(label) {
    fill(node, label && h("button.quiet.more", { onclick }, label));
    // Observing anew reports an edge that is still in sight.
    observer.disconnect();
    if (label) observer.observe(node);
  }

  return { node, offer, close: () => observer.disconnect() };
}
