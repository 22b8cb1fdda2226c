import { fill, h } from "../lib/dom.js";

/** A part of the page that is loaded from the server. Only the latest `show` counts; what was there stays till then. */
export function region(selector = "") {
  const node = h(`${selector}.region`);
  let running;
  async function show(load, { quietly = false } = {}) {
    running?.abort();
    const { signal } = (running = new AbortController());
    if (!quietly) node.setAttribute("aria-busy", "true");
    const content = await load(signal).catch((error) => signal.aborted || failure(error, () => show(load)));
    if (signal.aborted) return;
    node.removeAttribute("aria-busy");
    fill(node, content);
  }
  return { node, show };
}

export function loaded(selector, load) {
  const { node, show } = region(selector);
  show(load);
  return node;
}

export function failure(error, retry) {
  return h(
    ".state.failure",
    { role: "alert" },
    h("h3", error.message),
    error.next && h("p", withCode(error.next)),
    retry && h("button", { onclick: retry }, "Try again"),
  );
}

export function empty(title, ...explanation) {
  return h(".state", h("h3", title), explanation.map((part) => (typeof part === "string" ? h("p", withCode(part)) : part)));
}

export function notice(text, ...more) {
  return h("p.notice", h("span", withCode(text)), more);
}

/** Messages put commands between backticks. */
export function withCode(text) {
  return text.split("`").map((part, n) => (n % 2 ? h("code", part) : part));
}
