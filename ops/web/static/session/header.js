import { h } from "../lib/dom.js";
import { compact, counted, moment, money, number } from "../lib/format.js";
import { link } from "../lib/route.js";
import { agentBadge, facts, hostBadge, sessionLink } from "../parts/labels.js";
import { copy } from "../parts/overlays.js";
import { copyResume, showExport, showHandoff } from "./actions.js";

export function header(session, jumps) {
  const action = (label, title, act) => h("button", { title, onclick: () => act(session) }, label);
  return [
    h(
      ".headline",
      h("h1", { title: session.title }, session.title),
      h(
        ".actions",
        session.resume && action("Resume", `Copy: ${session.resume}`, copyResume),
        action("Hand off", "A brief from which another agent can carry on", showHandoff),
        action("Export", "Save as Markdown, JSON or HTML", showExport),
      ),
    ),
    h(".about", origin(session), figures(session, jumps)),
  ];
}

function origin(session) {
  const { name, project, projectName, cwd, branch, parent } = session;
  return facts(
    agentBadge(session.agent),
    hostBadge(session.host),
    project && h("a", { href: link("", { project }), title: cwd }, projectName),
    branch && h("span.mono.wide-only", { title: "Branch" }, branch),
    session.model && h("span.wide-only", session.model),
    h("span.wide-only", moment(session.startedAt)),
    h("button.plain.mono.wide-only", { title: `Copy ${name}`, onclick: () => copy(name, h("code", name)) }, session.shortName.split(":").at(-1)),
    parent && h("span", parent.spawned ? "Sub-agent of " : "Forked from ", sessionLink(parent.name, null, parent.title)),
    session.logGone && h("span.warning", { title: "backlore restore writes it back" }, "Log deleted; this is the archive's copy"),
  );
}

function figures({ name, prompts, calls, failures, subagents, usage }, jumps) {
  const costs = link("insights", { session: name });
  const price = usage.usd !== null && money(usage.usd) + (usage.unpricedTokens ? " + unpriced" : "");
  const plain = (label, title, onclick, style = "") => h(`button.plain${style}`, { title, onclick }, label);
  return facts(
    plain(counted(prompts, "prompt"), "List them (t)", jumps.prompts),
    calls > 0 && h("a", { href: link("insights", { tab: "tools", session: name }) }, counted(calls, "call")),
    failures > 0 && plain(`${number(failures)} failed`, "Go to the next failed call (f)", jumps.failure, ".bad"),
    subagents > 0 && counted(subagents, "sub-agent"),
    usage.tokens > 0 && h("a", { href: costs, title: `${number(usage.tokens)}, with its sub-agents` }, `${compact(usage.tokens)} tokens`),
    usage.tokens > 0 && h("a", { href: costs, title: "Estimated from list prices" }, price || "unpriced"),
  );
}
