// Controls whose value is a parameter of the URL. Each has `update(params)`.

import { get, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { WITHOUT_PROJECT } from "../lib/filters.js";
import { current, go, link, linkWith, parse, pick } from "../lib/route.js";
import { onChange, whenAnswered } from "../lib/status.js";

const TYPING_MS = 120;
const set = (changes, options) => go(linkWith({ ...changes, limit: null }), options);

// The store's choices, by the address that gave them.
const choices = new Map();
onChange("store", renewChoices);

function renewChoices() {
  choices.clear();
  for (const control of document.querySelectorAll("[data-offered]")) control.dispatchEvent(new Event("renew"));
}

/** Gives nothing while the store cannot be read. */
function choicesWithin(params) {
  const scope = pick(params, params.project ? ["project", "only"] : []);
  const address = url("/api/choices", scope);
  const failed = (error) => void (error.isOffline ? whenAnswered(renewChoices) : choices.delete(address));
  if (!choices.has(address)) choices.set(address, get("/api/choices", scope).catch(failed));
  return choices.get(address);
}

/** The [value, label] pairs that the store offers for a filter. */
export async function offered(name) {
  return (await choicesWithin({}))?.[name] ?? [];
}

/** Makes a control follow what the store offers for it. `show(value, pairs)` is called at once, and again with news. */
function following(node, name, show) {
  let [params, pairs] = [null, []];
  async function update(given) {
    show((params = given)[name] ?? "", pairs);
    const answer = await choicesWithin(given);
    if (answer && params === given) show(given[name] ?? "", (pairs = answer[name] ?? []));
  }
  node.dataset.offered = name;
  node.addEventListener("renew", () => params && update(params));
  return { node, update };
}

/** `options` are [value, label] pairs; without them, the store's are used. A value from the URL is always offered. */
export function menu(name, any, options) {
  // A project that is chosen here is meant alone, and has its own branches.
  const along = () => (name === "project" ? { only: node.value && 1, branch: null } : {});
  const node = h("select", { "aria-label": name, onchange: () => set({ [name]: node.value, ...along() }) }, h("option", any));
  let listed;
  function show(value, known) {
    const pairs = [["", any], ...known];
    if (!pairs.some(([one]) => one === value)) pairs.push([value, name === "project" && value === WITHOUT_PROJECT ? "No project" : value]);
    // Filling an open menu would close it.
    if (listed !== (listed = JSON.stringify(pairs))) fill(node, pairs.map(([one, label]) => h("option", { value: one }, label)));
    node.value = value;
    node.hidden = pairs.length === 1;
    node.classList.toggle("set", value !== "");
  }
  return options ? { node, update: (params) => show(params[name] ?? "", options) } : following(node, name, show);
}

/** A filter that is on or off. It is shown if the store offers it. */
export function toggle(name, label) {
  const node = h("button", { onclick: () => set({ [name]: current().params[name] ? null : 1 }) }, label);
  return following(node, name, (value, known) => {
    node.hidden = !value && !known.length;
    node.setAttribute("aria-pressed", Boolean(value));
    node.classList.toggle("set", Boolean(value));
  });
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
    else set({ [name]: node.value }, { replace: live });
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
  node.addEventListener("linkpressed", (event) => {
    if (!unsent) return;
    clearTimeout(timer);
    event.preventDefault();
    commitWithClick(node, commit);
  });
  function update({ [name]: value = "" }) {
    if (!unsent && node.value !== value) node.value = value;
    node.classList.toggle("set", !live && value !== "");
  }
  return { node, update, commit };
}

// A field counts when it is left. That would replace a link between its press and its click, and the link would not have
// the new value. So a field with unsent text keeps the focus until the click.
document.addEventListener("mousedown", (event) => {
  const isPlain = event.button === 0 && !(event.ctrlKey || event.metaKey || event.shiftKey);
  if (!isPlain || !event.target.closest?.("main a[href^='#']")) return;
  if (!document.activeElement.dispatchEvent(new Event("linkpressed", { cancelable: true }))) event.preventDefault();
});

function commitWithClick(input, commit) {
  const pressed = new AbortController();
  function onClick(event) {
    const anchor = event.target.closest("a[href^='#']");
    const before = current();
    commit();
    input.blur();
    if (!anchor || anchor.closest(".clearing")) return;
    const [after, { view, params }] = [current(), parse(anchor.hash)];
    if (view !== before.view || view !== after.view) return;
    // What the link itself does not change takes its new value.
    const kept = Object.keys({ ...before.params, ...after.params }).filter((name) => params[name] === before.params[name]);
    anchor.href = link(view, { ...params, ...Object.fromEntries(kept.map((name) => [name, after.params[name]])) });
  }
  document.addEventListener("click", onClick, { capture: true, once: true, signal: pressed.signal });
  document.addEventListener("mouseup", () => setTimeout(() => pressed.abort()), { once: true });
}

function suggest(input, values) {
  const id = `backlore-${input.name}`;
  if (!document.getElementById(id)) document.body.append(h("datalist", { id }, values.map((value) => h("option", { value }))));
  input.setAttribute("list", id);
}

/** One of a few named values. The first is the default. */
export function segments(name, options) {
  const links = options.map(([, label]) => h("a", label));
  const node = h("nav.segments", { "aria-label": name }, links);
  function update({ [name]: value = options[0][0] }) {
    options.forEach(([known], n) => {
      links[n].href = linkWith({ [name]: known, limit: null });
      links[n].setAttribute("aria-current", known === value);
    });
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
    event.currentTarget.focus({ preventScroll: true });
    go(linkWith({ limit }), { replace: true });
  };
  return h("a.more", { href: linkWith({ limit }), "data-key": "more", onclick }, label);
}
