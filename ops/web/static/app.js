// The frame: a bar, the view that the URL names, and a footer.

import { fill, h } from "./lib/dom.js";
import { listenForKeys } from "./lib/keys.js";
import { current, go, link } from "./lib/route.js";
import { spotsOfHistory } from "./lib/spot.js";
import { onStatus, status, watchStatus } from "./lib/status.js";
import { bar } from "./parts/bar.js";
import { footer } from "./parts/footer.js";
import { showHelp } from "./parts/help.js";
import { renewAges } from "./parts/labels.js";
import { failure } from "./parts/region.js";
import { firstSyncView, syncBanner } from "./parts/sync.js";

const AGES_MS = 15_000;

// A view is made with a signal that aborts when it is left, and gives { node, update(params), keys }.
// `update` may return a promise of its content. A view's modules are loaded when it is first shown.
const VIEWS = new Map([
  ["", async () => (await import("./home/view.js")).homeView],
  ["session", async () => (await import("./session/view.js")).sessionView],
  ["board", async () => (await import("./board/view.js")).boardView],
  ["insights", async () => (await import("./insights/view.js")).insightsView],
]);

/** A browser does not ask again for a module that it could not get. */
function unloadedView(life) {
  onStatus((now, before) => before?.offline && !now.offline && location.reload(), life);
  const problem = { message: "This view could not be loaded.", next: "Check that `backlore serve` is running." };
  return { node: h(".page", failure(problem, () => location.reload())), update() {} };
}

export function mount(root) {
  const top = bar({ render, settled });
  const main = h("main", { onoutdated: render });
  const spots = spotsOfHistory(() => main.querySelector(".page"));
  let shown = null;
  let renders = 0;
  let rendering;

  function render() {
    rendering = show(++renders);
  }

  async function settled() {
    for (let awaited; awaited !== rendering; ) await (awaited = rendering);
  }

  async function show(mine) {
    const { view: name, params } = current();
    top.update(name, params);
    const view = await (VIEWS.get(name) ?? VIEWS.get(""))().catch(() => unloadedView);
    if (!status || mine !== renders) return;
    const make = status.ready || name === "board" ? view : firstSyncView;
    if (shown?.make !== make) {
      shown?.life.abort();
      const life = new AbortController();
      shown = { make, life, ...make(life.signal) };
      fill(main, shown.node);
    }
    await shown.update(current().params);
    if (mine === renders) spots.arrive();
  }

  // The token has set its cookie, and must not travel on in copied links.
  if (new URLSearchParams(location.search).has("token")) history.replaceState(null, "", location.pathname + location.hash);
  root.classList.add("backlore");
  fill(root, h("", top.node, syncBanner()), main, footer());
  render();
  addEventListener("hashchange", () => {
    render();
    // The old view stands until the new one's modules are there.
    spots.leave();
  });
  setInterval(renewAges, AGES_MS);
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
