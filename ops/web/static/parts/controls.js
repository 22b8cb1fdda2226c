// Controls whose value is a parameter of the URL. Each has `update(params)`.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, linkWith } from "../lib/route.js";
import { onChange } from "../lib/status.js";

const TYPING_MS = 120;
const set = (name, value, options) => go(linkWith({ [name]: value, limit: null }), options);

let choices;
onChange("store", () => (choices = null));

/** The [value, label] pairs that the store offers for a filter. */
export async function offered(name) {
  choices ??= get("/api/choices").catch(() => void (choices = null));
  return (await choices)?.[name] ?? [];
}

/** `options` are [value, label] pairs; without them, the store's are used. A value from the URL is always offered. */
export function menu(name, any, options) {
  const node = h("select", { "aria-label": name, onchange: () => set(name, node.value) }, h("option", any));
  async function update({ [name]: value = "" }) {
    const pairs = [["", any], ...(options ?? (await offered(name)))];
    if (!pairs.some(([known]) => known === value)) pairs.push([value, value]);
    fill(node, pairs.map(([known, label]) => h("option", { value: known }, label)));
    node.value = value;
    node.hidden = pairs.length === 1;
    node.classList.toggle("set", value !== "");
  }
  return { node, update };
}

/** With `live`, the value counts as it is typed; without, on Enter or on leaving the field. */
export function field(name, placeholder, { live = false, title, change, suggested } = {}) {
  const node = h("input", { type: "search", name, placeholder, title, "aria-label": title ?? placeholder });
  Object.assign(node, { autocomplete: "off", spellcheck: false });
  if (suggested) suggest(node, suggested);
  let timer;
  let unsent = false;
  const commit = () => {
    clearTimeout(timer);
    unsent = false;
    if (change) change(node.value);
    else set(name, node.value, { replace: live });
  };
  const typed = (event) => {
    // An input method's half-typed syllables are no search text.
    clearTimeout(timer);
    unsent = true;
    if (!event.isComposing && (live || !node.value)) timer = setTimeout(commit, TYPING_MS);
  };
  node.addEventListener("input", typed);
  node.addEventListener("compositionend", typed);
  node.addEventListener("change", () => unsent && commit());
  function update({ [name]: value = "" }) {
    if (!unsent && node.value !== value) node.value = value;
    node.classList.toggle("set", !live && value !== "");
  }
  return { node, update };
}

function suggest(input, values) {
  const id = `backlore-${input.name}`;
  if (!document.getElementById(id)) document.body.append(h("datalist", { id }, values.map((value) => h("option", { value }))));
  input.setAttribute("list", id);
}

/** One of a few named values. The first is the default. */
export function segments(name, options) {
  const node = h("nav.segments", { "aria-label": name });
  function update({ [name]: value = options[0][0] }) {
    const href = (known) => linkWith({ [name]: known, limit: null });
    const focused = node.contains(document.activeElement);
    fill(node, options.map(([known, label]) => h("a", { href: href(known), "aria-current": String(known === value) }, label)));
    if (focused) node.querySelector("[aria-current=true]")?.focus();
  }
  return { node, update };
}

export function toolbar(...controls) {
  const node = h(".toolbar", controls.map((control) => control.node));
  return { node, update: (params) => controls.forEach((control) => control.update(params)) };
}

/** A link that shows more of the same list. */
export function moreLink(label, limit) {
  const onclick = (event) => {
    event.preventDefault();
    go(linkWith({ limit }), { replace: true });
  };
  return h("a.more", { href: linkWith({ limit }), onclick }, label);
}
