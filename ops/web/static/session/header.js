import { fill, h } from "../lib/dom.js";
import { compact, counted, moment, money, number } from "../lib/format.js";
import { link } from "../lib/route.js";
import { agentBadge, facts, hostBadge, sessionLink } from "../parts/labels.js";
import { copy } from "../parts/overlays.js";
import { copyResume, showContinue, showExport, showHandoff } from "./actions.js";
import { marking } from "./marking.js";

const VIEWS = [["all", "Everything", "Messages, calls and thinking (v)"], ["talk", "Conversation", "The messages, with each run of work on one line (v)"]];

/** `list(name)` opens a side list, `show(view)` switches the transcript, and `reload()` asks for the heading again. */
export function header({ list, show, reload }) {
  const marks = marking(reload);
  const [actions, about, counts] = [h(".actions"), h(".origin"), h(".counts")];
  const views = VIEWS.map(([view, label, title]) => h("button.plain", { title, onclick: () => show(view) }, label));
  const node = h(
    "header.session-head",
    { hidden: true },
    h(".headline", marks.title, actions),
    h(".about", about, marks.tags),
    h(".about", counts, h("nav.segments", { "aria-label": "Transcript" }, views)),
  );
  const drawn = new Map();
  let session;

  /** A live session's figures change all the time, which must not take the focus from the other parts. */
  function draw(part, content) {
    const made = h("", content);
    if (drawn.get(part) !== session.name + made.textContent) fill(part, [...made.childNodes]);
    drawn.set(part, session.name + made.textContent);
  }

  function update(given, view) {
    session = given;
    const action = (label, title, act) => h("button", { title, onclick: () => act(session) }, label);
    node.hidden = false;
    marks.update(session);
    draw(actions, [
      session.resume && action("Resume", `Copy: ${session.resume}`, copyResume),
      action("Continue in…", "Write it as a new session of an agent", showContinue),
      action("Hand off", "A brief from which another agent can carry on", showHandoff),
      action("Export", "Save as Markdown, JSON or HTML", showExport),
    ]);
    draw(about, origin(session));
    draw(counts, figures(session, list));
    VIEWS.forEach(([name], n) => views[n].setAttribute("aria-current", String(name === view)));
  }

  return { node, update, clear: () => (node.hidden = true), keys: marks.keys };
}

function origin(session) {
  const { name, project, projectName, cwd, branch, parent } = session;
  const relation = parent?.spawned ? "Sub-agent of " : parent?.agent === session.agent ? "Forked from " : "Continued from ";
  return facts(
    agentBadge(session.agent),
    hostBadge(session.host),
    project && h("a", { href: link("", { project, only: 1 }), title: cwd }, projectName),
    branch && h("span.mono.wide-only", { title: `Branch ${branch}` }, branch),
    session.model && h("span.wide-only", session.model),
    h("span.wide-only", moment(session.startedAt)),
    h("button.plain.mono.wide-only", { title: `Copy ${name}`, onclick: () => copy(name, h("code", name)) }, session.shortName.split(":").at(-1)),
    parent && h("span", relation, sessionLink(parent.name, parent.position, parent.title)),
    session.logGone && h("span.warning", { title: "backlore restore writes it back" }, "Log deleted; this is the archive's copy"),
  );
}

function figures({ name, prompts, calls, failures, subagents, forks, usage }, list) {
  const costs = link("insights", { session: name });
  const price = usage?.usd != null && money(usage.usd) + (usage.unpricedTokens ? " + unpriced" : "");
  const listing = (label, side, title = "List them", style = "") => h(`button.plain${style}`, { title, onclick: () => list(side) }, label);
  return facts(
    listing(counted(prompts, "prompt"), "prompts", "List them (t)"),
    calls > 0 && listing(counted(calls, "call"), "calls"),
    failures > 0 && listing(`${number(failures)} failed`, "failures", "List them; f goes to the next", ".bad"),
    subagents > 0 && listing(counted(subagents, "sub-agent"), "subagents"),
    forks > 0 && listing(counted(forks, "fork"), "forks"),
    usage?.tokens > 0 && h("a", { href: costs, title: `${number(usage.tokens)}, with its sub-agents` }, `${compact(usage.tokens)} tokens`),
    usage?.tokens > 0 && h("a", { href: costs, title: "Estimated from list prices" }, price || "unpriced"),
  );
}
