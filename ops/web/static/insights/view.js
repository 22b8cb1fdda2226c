import { SESSION_FILTERS, sessionFilters } from "../home/filters.js";
import { get, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { rowKeys } from "../lib/keys.js";
import { current, link, linkWith, pick } from "../lib/route.js";
import { afterLongSync, onChange } from "../lib/status.js";
import { field, toolbar } from "../parts/controls.js";
import { notice, region } from "../parts/region.js";
import { costPanel } from "./cost.js";
import { failuresPanel } from "./failures.js";
import { filesPanel } from "./files.js";
import { toolsPanel } from "./tools.js";

const SCOPE = [...SESSION_FILTERS, "session"];
// A panel is made from the parameters and `ask(path, more)`, which adds the filters.
const TABS = [
  { tab: "cost", label: "Cost and tokens", short: "Cost", panel: costPanel },
  { tab: "tools", label: "Tools and skills", short: "Tools", panel: toolsPanel },
  { tab: "failures", label: "Recurring failures", short: "Failures", panel: failuresPanel },
  { tab: "files", label: "File history", short: "Files", panel: filesPanel },
];

export function insightsView(life) {
  const tabs = h("nav.tabs", { "aria-label": "Insights" });
  const file = field("file", "A file's name or path");
  const narrowed = h("span.clearing");
  const filters = toolbar(file, ...sessionFilters(), { node: narrowed, update: (params) => fill(narrowed, chips(params)) });
  const content = region(".panel");
  const node = h(".page", h(".insights", tabs, filters.node, content.node));

  // Choosing another row asks only for that row's evidence.
  const replies = new Map();
  onChange("store", () => replies.clear(), life);
  afterLongSync(() => update(current().params), life);

  async function load(panel, params, signal) {
    const gaps = new Set();
    async function ask(path, more) {
      const asked = { ...pick(params, SCOPE), ...more };
      const reply = replies.get(url(path, asked)) ?? (await get(path, asked, signal));
      replies.set(url(path, asked), reply);
      reply.gaps?.forEach((gap) => gaps.add(gap));
      return reply;
    }
    const shown = await panel(params, ask);
    return [gaps.size > 0 && notice([...gaps].join(" ")), shown];
  }

  async function update(params) {
    const chosen = TABS.find(({ tab }) => tab === params.tab) ?? TABS[0];
    const href = (tab) => link("insights", { tab, ...pick(params, SCOPE) });
    const labels = ({ label, short }) => [h("span.wide-only", label), h("span.narrow-only", short)];
    fill(tabs, TABS.map((one) => h("a", { href: href(one.tab), "aria-current": String(one === chosen) }, labels(one))));
    file.node.hidden = chosen.tab !== "files";
    filters.update(params);
    const focused = content.node.contains(document.activeElement);
    await content.show((signal) => load(chosen.panel, params, signal));
    if (!focused) return;
    content.node.querySelector(".row[aria-current=true], [aria-current=true] .row")?.focus({ preventScroll: true });
    // In a narrow window the evidence lies below the list, out of sight.
    const evidence = content.node.querySelector(".evidence");
    if (evidence && evidence.offsetLeft === evidence.previousSibling.offsetLeft && !params.limit) evidence.scrollIntoView();
  }

  return { node, update, keys: rowKeys(content.node) };
}

function chips(params) {
  const chip = (name) => params[name] && h("a.badge", { href: linkWith({ [name]: null }) }, `${params[name]} ×`);
  const isFiltered = [...SCOPE, "model"].some((name) => params[name]);
  return [chip("session"), chip("model"), isFiltered && h("a", { href: link("insights", pick(params, ["tab"])) }, "Clear filters")];
}
