import { h } from "../lib/dom.js";

const TOAST_MS = 3000;

export function toast(...content) {
  document.querySelector(".toast")?.remove();
  const node = h(".toast", { role: "status", popover: "manual" }, content);
  document.querySelector(".backlore").appendChild(node).showPopover();
  setTimeout(() => node.remove(), TOAST_MS);
}

export function dialog(title, ...content) {
  const close = h("button.quiet", { onclick: () => node.close() }, "Close");
  const node = h("dialog", { "aria-label": title }, h("header", h("h2", title), close), content);
  node.addEventListener("close", () => node.remove());
  // The backdrop and the scroll bar both count as the dialog itself.
  node.addEventListener("mousedown", ({ target, clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = node.getBoundingClientRect();
    if (target === node && (x < left || x > right || y < top || y > bottom)) node.close();
  });
  addEventListener("hashchange", () => node.close(), { once: true });
  document.querySelector(".backlore").appendChild(node).showModal();
  return node;
}

export async function copy(text, ...shown) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied", shown);
  } catch {
    dialog("Copy this", h("pre.copyable", text));
  }
}
