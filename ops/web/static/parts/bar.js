import { url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { current, go, link, linkWith } from "../lib/route.js";
import { field } from "./controls.js";
import { showHelp } from "./help.js";

const TABS = [["", "Home"], ["board", "Board"], ["insights", "Insights"]];

export function bar() {
  const search = field("q", "Search prompts, answers, commands and their output", { live: true, change: searchFor });
  const tabs = TABS.map(([view, label]) => h("a", { href: link(view) }, label));
  const shortcut = h("kbd", navigator.platform.startsWith("Mac") ? "⌘ K" : "Ctrl K");
  const node = h(
    "header.bar",
    h("a.brand", { href: link("") }, h("img", { src: url("/static/icon.svg"), alt: "" }), h("span", "Backlore")),
    h("nav.tabs", { "aria-label": "Views" }, tabs),
    h("label.search", { role: "search" }, search.node, shortcut),
    h(".tools", themeButton(), h("button.quiet.keys", { onclick: showHelp }, "Keys")),
  );
  search.node.addEventListener("keydown", enterResults);

  function update(view, params) {
    TABS.forEach(([name], n) => tabs[n].setAttribute("aria-current", name === view));
    search.update(view === "" || view === "session" ? params : {});
    document.title = `${(view === "" && params.q) || (TABS.find(([name]) => name === view)?.[1] ?? "Session")} · Backlore`;
  }

  function focusSearch() {
    search.node.focus();
    search.node.select();
  }

  return { node, update, focusSearch };
}

/** One search is one step of the history, however many keys it took. */
function searchFor(q) {
  const { view, params } = current();
  if (view === "") go(linkWith({ q, limit: null }), { replace: Boolean(params.q) });
  else if (q) go(link("", { q }));
}

function enterResults(event) {
  if (event.isComposing || !["ArrowDown", "Enter"].includes(event.key)) return;
  const first = document.querySelector("main .region:not([aria-busy]) .row");
  if (!first || event.target.value !== (current().params.q ?? "")) return;
  event.preventDefault();
  event.stopPropagation();
  first.focus();
}

function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  const otherTheme = () => ((localStorage.getItem("theme") ?? systemTheme()) === "dark" ? "light" : "dark");
  const button = h("button.quiet", { title: "Switch the theme" });
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
    button.textContent = otherTheme() === "dark" ? "Dark" : "Light";
  };
  button.addEventListener("click", () => {
    if (otherTheme() === systemTheme()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", otherTheme());
    apply();
  });
  system.addEventListener("change", apply);
  apply();
  return button;
}
