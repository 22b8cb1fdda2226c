import { h } from "../lib/dom.js";
import { counted, moment, number } from "../lib/format.js";
import { link, linkWith } from "../lib/route.js";
import { diffCounts, diffs } from "../parts/diff.js";
import { agentBadge, facts, when } from "../parts/labels.js";
import { empty } from "../parts/region.js";
import { section } from "./table.js";

const ONLY_FILE_TOOLS = "Only file tools are seen: what a shell command reads or writes is not.";

export async function filesPanel(params, ask) {
  const { files } = await ask("/api/files");
  const file = params.file?.trim() || files[0]?.path;
  if (!file) return empty("No file was changed here", ONLY_FILE_TOOLS);
  const recent = section("Recently changed", null, h(".card", files.map((change) => fileRow(change, change.path === file))));
  return h(".split.uneven", recent, h(".evidence", history(file, await ask("/api/files/history", { file }))));
}

function fileRow({ path, label, at, session }, isCurrent) {
  return h(
    "a.row",
    { href: linkWith({ file: path }), title: path, "aria-current": String(isCurrent) },
    h("span.title.mono", label),
    facts(session.projectName, agentBadge(session.agent), when(at)),
  );
}

function history(file, { items, total }) {
  if (!total) return empty(`Nothing read or changed ${file}`, "Give the end of its path, such as `src/cart.py`.", ONLY_FILE_TOOLS);
  const count = total > items.length ? `the newest ${items.length} of ${number(total)}` : counted(total, "read or change", "reads and changes");
  const several = new Set(items.map(({ path }) => path)).size > 1;
  const oldest = items.at(-1).source.observedAt;
  // `until` leaves its own instant out, at which there may be more.
  const until = oldest && new Date(Date.parse(oldest) + 1).toISOString();
  const older = total > items.length && until && h("a.more", { href: linkWith({ file, until }) }, "Show older");
  return section(file, h("span.count", count), h(".card.steps", items.map((item) => touch(item, several))), older, h("p.footnote", ONLY_FILE_TOOLS));
}

function touch({ source, action, state, prompt, title, path, diff }, withPath) {
  const heading = h(
    "a.row",
    { href: link("session", { id: source.session, at: source.position }) },
    h(".lead", h("span.badge", action), h("span.gist", prompt ?? title), state !== "completed" && h("span.badge.bad", state), diff && diffCounts([diff])),
    facts(agentBadge(source.session.split(":")[0]), source.observedAt && moment(source.observedAt), withPath ? path : title),
  );
  return h(".step", heading, diff && diffs([diff]));
}
