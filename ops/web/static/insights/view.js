import { get, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { rowKeys } from "../lib/keys.js";
import { current, link, pick } from "../lib/route.js";
import { keepFresh, onChange } from "../lib/status.js";
import { notice, region } from "../parts/region.js";
import { standpointIn } from "../parts/standpoint.js";
import { costPanel } from "./cost.js";
import { failuresPanel } from "./failures.js";
import { filesPanel } from "./files.js";
import { filterBar, SCOPE } from "./filters.js";
import { toolsPanel } from "./tools.js";

// A panel is made from the parameters and `ask(path, more)`, which adds the filters.
const TABS = [
  { tab: "cost", label: "Cost and tokens", short: "Cost", panel: costPanel },
  { tab: "tools", label: "Tools and skills", short: "Tools", panel: toolsPanel },
  { tab: "failures", label: "Recurring failures", short: "Failures", panel: failuresPanel },
  { tab: "files", label: "File history", short: "Files", panel: filesPanel },
];
const tabOf = (params) => TABS.find(({ tab }) => tab === params.tab) ?? TABS[0];

export function insightsView(life) {
  const tabs = h("nav.tabs", { "aria-label": "Insights" });
  const filters = filterBar();
  const content = region(".panel");
  const node = h(".page", h(".insights", tabs, filters.node, content.node));

  // Choosing another row, or showing more, asks only for what is new.
  let replies = new Map();
  let [shownFrom, choice] = [null, ""];

  /** Gives the panel, and a text of all the replies that it is made from. */
  async function build(signal) {
    const [{ params }, known, used] = [current(), replies, new Map()];
    async function ask(path, more) {
      const asked = { ...pick(params, SCOPE), ...more };
      const address = url(path, asked);
      if (!known.has(address)) known.set(address, await get(path, asked, signal));
      return used.set(address, known.get(address)).get(address);
    }
    const panel = await tabOf(params).panel(params, ask);
    const gaps = new Set([...used.values()].flatMap((reply) => reply.gaps ?? []));
    return { nodes: [gaps.size > 0 && notice([...gaps].join(" ")), panel], from: JSON.stringify([...used.keys()].sort().map((key) => used.get(key))) };
  }

  async function show(options) {
    let restore;
    shownFrom = null;
    await content.show(async (signal) => {
      const { nodes, from } = await build(signal);
      signal.throwIfAborted();
      [shownFrom, restore] = [from, standpointIn(content.node)];
      return nodes;
    }, options);
    restore?.();
  }

  /** The panel stays untouched, with its selected text and its open folds, unless what it shows has changed. */
  async function refresh() {
    const fresh = await build(life).catch(() => null);
    if (!life.aborted && !content.node.ariaBusy && fresh?.from !== shownFrom) await show({ quietly: true });
  }

  async function update(params) {
    const chosen = tabOf(params);
    const href = (tab) => link("insights", { tab, ...pick(params, SCOPE) });
    const labels = ({ label, short }) => [h("span.wide-only", label), h("span.narrow-only", short)];
    const restore = standpointIn(tabs);
    fill(tabs, TABS.map((one) => h("a", { href: href(one.tab), "aria-current": String(one === chosen), "data-key": one.tab }, labels(one))));
    restore();
    filters.update(params);
    await show();
    // In a narrow window the evidence lies below the list, out of sight.
    const [before, evidence] = [choice, content.node.querySelector(".evidence")];
    choice = Object.values(pick(params, ["tool", "failed", "group", "file"])).join();
    if (choice && choice !== before && evidence && evidence.offsetLeft === evidence.previousSibling.offsetLeft) evidence.scrollIntoView();
  }

  onChange("store", () => (replies = new Map()), life);
  keepFresh(content.node, refresh, life);
  return { node, update, keys: rowKeys(content.node) };
}
