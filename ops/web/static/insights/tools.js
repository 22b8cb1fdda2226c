import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { linkWith } from "../lib/route.js";
import { empty } from "../parts/region.js";
import { choice, meter, sectionHead, split, table } from "./table.js";
import { loadUses, useList } from "./uses.js";

export async function toolsPanel(params, ask) {
  const kind = params.kind === "skill" ? "skill" : "tool";
  const tools = (await ask("/api/tools")).tools.filter((tool) => tool.kind === kind);
  const head = sectionHead(counted(tools.length, kind), choice("kind", [["tool", "Tools"], ["skill", "Skills"]], kind));
  if (!tools.length) return h("section", head, empty(`No ${kind} was used here`, "Widen the filters."));

  const chosen = tools.find(({ name }) => name === params.tool) ?? tools[0];
  const failed = chosen.name === params.tool && params.failed ? 1 : null;
  const uses = await loadUses((page) => ask("/api/uses", { kind, tool: chosen.name, failed, ...page }), params);
  const list = toolTable(tools, chosen);
  list.dataset.scroll = kind;
  return split(h("section", head, list), `${chosen.name} ${failed}`, useList(`${chosen.name}: ${counted(uses.total, failed ? "failure" : "use")}`, uses));
}

function toolTable(tools, chosen) {
  const href = (tool, failed) => linkWith({ tool: tool.name, failed, limit: null });
  const columns = [
    ["Name", (tool) => h("a.row", { href: href(tool, null), title: tool.name }, tool.name.replace(/^mcp__(.+?)__/, "$1 · ")), "main"],
    ["", (tool) => meter(tool.uses, tools[0].uses, { bad: tool.failed }), "share"],
    ["Uses", (tool) => h("a", { href: href(tool, null) }, number(tool.uses))],
    ["Failed", (tool) => (tool.failed ? h("a.bad", { href: href(tool, 1) }, number(tool.failed)) : "–")],
  ];
  return table(columns, tools, { isCurrent: (tool) => tool === chosen });
}
