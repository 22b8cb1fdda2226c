// One item of a transcript. `context` is { id, words, mark(node), nest(id), nestRun(item) }.

import { get } from "../lib/api.js";
import { fill, fold, h } from "../lib/dom.js";
import { clock, counted, moment, number } from "../lib/format.js";
import { link } from "../lib/route.js";
import { sessionLink } from "../parts/labels.js";
import { prose } from "../parts/prose.js";
import { failure } from "../parts/region.js";
import { callNode } from "./call.js";
import { eventText } from "./text.js";

const KINDS = {
  prompt: message,
  answer: message,
  shell: message,
  call: callNode,
  work: run,
  thinking: aside("Thinking"),
  context: aside("Context"),
  skill: aside("Skill"),
  output: aside("Output"),
  error: aside("Error"),
  "shell-output": aside("Output"),
  "api-error": aside("API error"),
  summary: compaction,
  gap: () => h(".divider.warning", "A part of the log is not held here"),
  unreadable: () => h(".divider.warning", "A record that could not be read"),
};
// A pasted log must not bury the conversation.
const FOLDED_CHARACTERS = 2400;
const FOLDED_LINES = 20;
const FLAGS = { undone: "Undone", copied: "Copied from an earlier session", subagent: "Sub-agent", truncated: "Cut by the agent", encrypted: "The log has its words only encrypted" };

export function itemNode(item, context) {
  const node = h(
    `.item.${item.kind}`,
    { "data-position": item.position },
    item.forkedFrom && forkStart(item.forkedFrom),
    KINDS[item.kind](item, context),
    item.kind !== "work" && subagents(item, context),
    item.forks?.map((fork) => h(".divider.fork", h("span", "Forked here as ", relative(fork)))),
  );
  node.classList.add(...(item.flags ?? []));
  return node;
}

function message(item, context) {
  const speaker = item.kind === "answer" ? "Agent" : item.kind === "shell" ? "You ran" : item.fromAgent ? "Task" : "You";
  const folded = item.kind !== "answer" && (item.text.length > FOLDED_CHARACTERS || item.text.split("\n").length > FOLDED_LINES);
  const rest = (item.cut || folded) && h("button.quiet.rest", { onclick: showRest }, "Show the rest");
  const body = h(".body", { class: folded && "folded" }, text(item), rest);
  const flags = (item.flags ?? []).filter((flag) => item.kind === "prompt" || flag === "truncated");
  const time = item.kind === "prompt" ? moment : clock;
  const href = link("session", { id: context.id, at: item.position });

  async function showRest() {
    const whole = item.cut ? await get("/api/message", { id: context.id, at: item.position }).catch((error) => ({ error })) : item;
    body.classList.remove("folded");
    fill(body, whole.error ? failure(whole.error, showRest) : whole.cut ? eventText(item.position, context) : text(whole));
    context.mark(body)?.scrollIntoView({ block: "nearest" });
  }

  return h(
    ".message",
    h("span.speaker", speaker),
    h(".said", flags.length > 0 && h(".flags", flags.map((flag) => h("span.badge", FLAGS[flag]))), body),
    h("a.time", { href, title: item.at && moment(item.at) }, item.at ? time(item.at) : `#${item.position}`),
  );
}

function text(item) {
  return item.tree ? prose(item.tree) : h(".verbatim", item.text || h("span.hint", "(no text)"));
}

function aside(label) {
  return (item, context) => {
    const summary = [h("span.name", label), h("span.gist", item.text)];
    return item.text ? fold(".aside", summary, () => eventText(item.position, context)) : h(".aside", summary);
  };
}

function compaction(item, context) {
  if (!item.text) return h(".divider", "The context was compacted");
  return fold(".compaction", h("span.divider", "The context was compacted: show the summary"), () => eventText(item.position, context));
}

/** A run of work between two messages, on one line. */
function run(item, context) {
  const { calls, files, failures, spawned } = item;
  const parts = [
    calls > 0 && counted(calls, "call"),
    files > 0 && `${counted(files, "file")} changed`,
    spawned && counted(spawned.length, "sub-agent"),
    failures > 0 && h("b", `${number(failures)} failed`),
  ].filter(Boolean);
  const summary = h("span.gist", parts.length ? parts.map((part, n) => [n > 0 && ", ", part]) : "Thinking and context");
  return fold(".run", summary, () => h("", context.nestRun(item), subagents(item, context)));
}

function subagents({ spawned = [] }, context) {
  return spawned.map(({ name, title }) => {
    const summary = [h("span.name", "Sub-agent"), h("span.gist", title), sessionLink(name, null, "Open")];
    return fold(".subagent", summary, () => context.nest(name));
  });
}

const relative = ({ name, position, title }) => sessionLink(name, position, title);

function forkStart(parent) {
  const words = parent.copies ? ["Forked here from ", relative(parent)] : ["What came before this fork is in ", relative(parent)];
  return h(".divider.fork", h("span", words));
}
