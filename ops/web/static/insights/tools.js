import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { linkWith, pick } from "../lib/route.js";
import { empty } from "../parts/region.js";
import { meter, section, table } from "./table.js";
import { useList } from "./uses.js";

export async function toolsPanel(params, ask) {
  const { tools } = await ask("/api/tools");
  if (!tools.length) return empty("No tool was used here", "Widen the filters.");
  const chosen = tools.find(({ kind, name }) => kind === params.kind && name === params.tool) ?? tools[0];
  const uses = await ask("/api/uses", { kind: chosen.kind, tool: chosen.name, ...pick(params, ["failed", "limit"]) });
  const ofKind = (title, kind) => {
    const rows = tools.filter((tool) => tool.kind === kind);
    return rows.length > 0 && section(title, null, toolTable(rows, chosen));
  };
  const title = `${chosen.name}: ${counted(uses.total, params.failed ? "failure" : "use")}`;
  return h(".split", h(".panel", ofKind("Tools", "tool"), ofKind("Skills", "skill")), h(".evidence", useList(title, uses)));
}

function toolTable(tools, chosen) {
  const href = (tool, failed) => linkWith({ kind: tool.kind, tool: tool.name, failed, limit: null });
  const columns = [
    ["Name", (tool) => h("a.row", { href: href(tool, null), title: tool.name }, tool.name), "main"],
    ["", (tool) => meter(tool.uses, tools[0].uses, { bad: tool.failed }), "share"],
    ["Uses", (tool) => h("a", { href: href(tool, null) }, number(tool.uses))],
    ["Failed", (tool) => (tool.failed ? h("a.bad", { href: href(tool, 1) }, number(tool.failed)) : "–")],
  ];
  return table(columns, tools, { isCurrent: (tool) => tool === chosen });
}
