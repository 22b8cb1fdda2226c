// A file as it is now, with the prompt behind each run of its lines.

import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { link } from "../lib/route.js";
import { agentBadge, facts, when } from "../parts/labels.js";
import { moreRows } from "../parts/paging.js";
import { empty } from "../parts/region.js";

const LINES_OF_A_PAGE = 1000;
const COLOURS = 6;

export async function fileLines(file, params, ask) {
  const { problem, path, lines, edits } = await ask("/api/files/lines", { file });
  if (problem) return { content: empty("Its lines cannot be shown", problem.message, problem.next ?? "") };
  const shown = lines.slice(0, Math.max(Number(params.limit) || 0, LINES_OF_A_PAGE));
  const prompts = [...new Set(edits.map(promptOf))];
  const explained = lines.filter(({ edit }) => edit !== null).length;
  const summary = `Agents wrote ${number(explained)} of ${counted(lines.length, "line")}, for ${counted(prompts.length, "prompt")}`;
  const runs = runsOf(shown).map((own) => run(own, edits[own[0].edit], prompts));
  return { path, content: [h(".card.blame", h("p.hint.count", summary), runs), moreRows("limit", shown.length, lines.length, LINES_OF_A_PAGE)] };
}

const promptOf = ({ session, promptPosition }) => `${session}#${promptPosition}`;

/** Neighbouring lines of one edit, or of none. */
function runsOf(lines) {
  const runs = [];
  for (const line of lines) {
    if (runs.at(-1)?.[0].edit !== line.edit) runs.push([]);
    runs.at(-1).push(line);
  }
  return runs;
}

function run(lines, edit, prompts) {
  const code = h(".lines", lines.map((line) => h(".source-line", { "data-number": line.number }, line.text)));
  if (!edit) return h(".line-run", h(".origin"), code);
  const { session, position, prompt, title, reason, at } = edit;
  const origin = h(
    "a.row.origin",
    { href: link("session", { id: session, at: position }), title: [prompt, reason && `Reason: ${reason}`].filter(Boolean).join("\n\n"), "data-key": `line ${lines[0].number}` },
    h("span.asked", { "--lines": Math.min(Math.max(lines.length - 1, 1), 4) }, prompt ?? title),
    facts(agentBadge(session.split(":")[0]), when(at)),
  );
  return h(".line-run", { "--colour": `var(--series-${prompts.indexOf(promptOf(edit)) % COLOURS})` }, origin, code);
}
