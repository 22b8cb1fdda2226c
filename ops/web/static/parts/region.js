import { fill, h } from "../lib/dom.js";
import { focusingNewRow, realign, refocus, spotIn } from "../lib/spot.js";
import { whenAnswered } from "../lib/status.js";

/**
 * A part of the page that is loaded from the server. Only the latest `show` counts; what was there stays till then.
 * The focus stays on its row, and a quiet refresh keeps the rows in sight where they are.
 */
export function region(selector = "") {
  const node = h(`${selector}.region`);
  let running;
  async function show(load, { quietly = false } = {}) {
    running?.abort();
    const { signal } = (running = new AbortController());
    if (!quietly) node.setAttribute("aria-busy", "true");
    const { content, error } = await load(signal).then((content) => ({ content }), (error) => ({ error }));
    if (signal.aborted) return;
    node.removeAttribute("aria-busy");
    if (quietly && error?.isOffline) whenAnswered(() => !signal.aborted && node.isConnected && show(load, { quietly }));
    else replace(error ? failure(error, () => show(load)) : content, quietly);
  }
  function replace(content, quietly) {
    const spot = spotIn(node);
    const focusNewRow = !quietly && node.contains(document.activeElement) && document.activeElement.matches(".more") && focusingNewRow(node);
    fill(node, content);
    if (quietly || focusNewRow) realign(node, spot);
    refocus(node, spot);
    if (focusNewRow) focusNewRow();
  }
  return { node, show };
}

export function loaded(selector, load) {
  const { node, show } = region(selector);
  show(load);
  return node;
}

/** If the server was away, `retry` is called when it is back. Without one, the whole view is then updated. */
export function failure(error, retry) {
  const node = h(
    ".state.failure",
    { role: "alert" },
    h("h3", error.message),
    error.next && h("p", withCode(error.next)),
    retry && h("button", { onclick: retry }, "Try again"),
  );
  const again = retry ?? (() => node.dispatchEvent(new Event("outdated", { bubbles: true })));
  if (error.isOffline) whenAnswered(() => node.isConnected && again());
  return node;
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
