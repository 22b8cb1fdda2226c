// The frame: a bar, the view that the URL names, and a footer.

import { boardView } from "./board/view.js";
import { firstSyncView } from "./home/first-sync.js";
import { homeView } from "./home/view.js";
import { insightsView } from "./insights/view.js";
import { fill, h } from "./lib/dom.js";
import { listenForKeys } from "./lib/keys.js";
import { current, go, link } from "./lib/route.js";
import { onStatus, status, watchStatus } from "./lib/status.js";
import { bar } from "./parts/bar.js";
import { footer } from "./parts/footer.js";
import { showHelp } from "./parts/help.js";
import { sessionView } from "./session/view.js";

// A view is made with a signal that aborts when it is left, and gives { node, update(params), keys }.
const VIEWS = new Map([
  ["", homeView],
  ["session", sessionView],
  ["board", boardView],
  ["insights", insightsView],
]);

export function mount(root) {
  const top = bar();
  const main = h("main");
  let shown = null;

  function render() {
    const { view: name, params } = current();
    top.update(name, params);
    if (!status) return;
    const make = status.ready || name === "board" ? (VIEWS.get(name) ?? homeView) : firstSyncView;
    if (shown?.make !== make) {
      shown?.life.abort();
      const life = new AbortController();
      shown = { make, life, ...make(life.signal) };
      fill(main, shown.node);
    }
    shown.update(params);
  }

  // The token has set its cookie, and must not travel on in copied links.
  if (new URLSearchParams(location.search).has("token")) history.replaceState(null, "", location.pathname + location.hash);
  root.classList.add("backlore");
  fill(root, top.node, main, footer());
  render();
  addEventListener("hashchange", render);
  onStatus((now, before) => (!before || now.ready !== before.ready) && render());
  listenForKeys(() => ({
    "mod+k": top.focusSearch,
    "/": top.focusSearch,
    "?": showHelp,
    1: () => go(link("")),
    2: () => go(link("board")),
    3: () => go(link("insights")),
    ...shown?.keys,
  }));
  watchStatus();
}
