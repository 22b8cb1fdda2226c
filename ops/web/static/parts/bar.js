import { url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { SEARCH_PARAMS } from "../lib/filters.js";
import { current, go, link, linkWith, pick } from "../lib/route.js";
import { field } from "./controls.js";
import { showHelp } from "./help.js";

const TABS = [["", "Home"], ["board", "Board"], ["insights", "Insights"]];

/** `views` can `render()` the address anew, and tell when the view has `settled()`. */
export function bar(views) {
  const search = field("q", "Search prompts, answers, commands and their output", { live: true, change: searchFor });
  const tabs = TABS.map(([view, label]) => h("a", { href: link(view) }, label));
  const shortcut = h("kbd", navigator.platform.startsWith("Mac") ? "⌘ K" : "Ctrl K");
  const node = h(
    "header.bar",
    h("a.brand", { href: link(""), "aria-label": "Backlore" }, h("img", { src: url("/static/icon.svg"), alt: "" }), h("span", "Backlore")),
    h("nav.tabs", { "aria-label": "Views" }, tabs),
    h("label.search", { role: "search" }, search.node, shortcut),
    h(".tools", themeButton(), h("button.quiet.keys", { onclick: showHelp }, "Keys")),
  );
  search.node.addEventListener("keydown", onKey);

  function onKey(event) {
    // Safari ends a composition before the key that ends it, which then has this code.
    if (event.isComposing || event.keyCode === 229) return;
    const isEnter = event.key === "Enter" && search.node.value.trim();
    if (!isEnter && !(event.key === "ArrowDown" && current().view === "")) return;
    event.preventDefault();
    event.stopPropagation();
    enterResults(isEnter);
  }

  /** Moves the focus to the first row once it is there. Enter asks again, even for the same text. */
  async function enterResults(isEnter) {
    const [text, { view, params }] = [search.node.value, current()];
    if (view !== "" || text !== (params.q ?? "")) {
      search.commit();
      await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
    } else if (isEnter) views.render();
    await views.settled();
    if (document.activeElement === search.node && search.node.value === text) document.querySelector(".listing .row")?.focus();
  }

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

/** One search is one step of the history, however many keys it took. An opened hit carries its search's filters. */
function searchFor(q) {
  const { view, params } = current();
  if (view === "") go(linkWith({ q, limit: null }), { replace: Boolean(params.q) });
  else if (q) go(link("", { ...(view === "session" && pick(params, SEARCH_PARAMS)), q }));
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
