import { h } from "../lib/dom.js";
import { counted, moment } from "../lib/format.js";
import { link, linkWith } from "../lib/route.js";
import { diffCounts, diffs } from "../parts/diff.js";
import { agentBadge, facts, hostBadge, pathLabel, when } from "../parts/labels.js";
import { moreRows, paged } from "../parts/paging.js";
import { empty } from "../parts/region.js";
import { fileLines } from "./lines.js";
import { choice, sectionHead, split } from "./table.js";

const FIRST_FILES = 30;
const FIRST_TOUCHES = 20;
const ONLY_FILE_TOOLS = "Only file tools are seen: what a shell command reads or writes is not.";

export async function filesPanel(params, ask) {
  const { files, total } = await paged((page) => ask("/api/files", page), "files", FIRST_FILES, params.rows);
  const file = params.file?.trim() || files[0]?.path;
  if (!file) return empty("No file was changed here", ONLY_FILE_TOOLS);

  const show = params.show === "lines" ? "lines" : "history";
  const rows = total > 0 && h(".card", { "data-scroll": "files" }, files.map((change) => fileRow(change, change.path === file)));
  const list = h("section", sectionHead(`${counted(total, "changed file")}, newest first`), rows, moreRows("rows", files.length, total));
  const { path = file, content } = await (show === "lines" ? fileLines : history)(file, params, ask);
  const head = sectionHead(pathLabel(path), choice("show", [["history", "History"], ["lines", "Lines"]], show));
  const node = split(list, `${show} ${file}`, h("section", head, content));
  node.classList.add("uneven");
  return node;
}

function fileRow({ path, label, at, session }, isCurrent) {
  return h(
    "a.row.file-row",
    { href: linkWith({ file: path, limit: null }), title: path, "aria-current": String(isCurrent), "data-key": path },
    h("span.mono", pathLabel(label, path)),
    facts(session.projectName, agentBadge(session.agent), hostBadge(session.host), when(at)),
  );
}

async function history(file, params, ask) {
  const { items, total } = await paged((page) => ask("/api/files/history", { file, ...page }), "items", FIRST_TOUCHES, params.limit);
  if (!total) return { content: empty("Nothing read or changed this file", "Give the end of its path, such as `src/cart.py`, or widen the filters.", ONLY_FILE_TOOLS) };
  const several = new Set(items.map(({ path }) => path)).size > 1;
  const content = [
    h(".card.steps", h("p.hint.count", `${counted(total, "read or change", "reads and changes")}, newest first`), items.map((item) => touch(item, several))),
    moreRows("limit", items.length, total),
    h("p.footnote", ONLY_FILE_TOOLS),
  ];
  return { content };
}

function touch({ source, action, state, prompt, title, path, diff }, withPath) {
  const heading = h(
    "a.row",
    { href: link("session", { id: source.session, at: source.position }) },
    h(".lead", h("span.badge", action), h("span.gist", { title: prompt }, prompt ?? title), state !== "completed" && h("span.badge.bad", state), diff && diffCounts([diff])),
    facts(agentBadge(source.session.split(":")[0]), source.observedAt && h("span.moment", moment(source.observedAt)), withPath ? h("span.with-path", pathLabel(path)) : title),
  );
  return h(".step", heading, diff && diffs([diff]));
}
