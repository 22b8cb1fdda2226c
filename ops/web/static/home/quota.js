// The running windows of `backlore quota`.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { age, clock, compact, hoursAndMinutes, moment, money } from "../lib/format.js";
import { agentBadge, facts } from "../parts/labels.js";

const NAMES = { 300: "5 h", 10080: "week" };
const NEARLY_FULL = 80;

export async function quotaWindows(agent, signal) {
  const { current } = await get("/api/quota", { agent }, signal);
  return current.length > 0 && [h("h2.label", "Quota"), h(".card", current.map(windowRow))];
}

const soon = (at) => (new Date(at).toDateString() === new Date().toDateString() ? clock(at) : moment(at));

function windowRow({ agent, minutes, limit, source, resetsAt, totalTokens, usd, unpricedTokens, usedPercent, statedAt, fullAt }) {
  const name = source === "rolling" ? "last 7 days" : (NAMES[minutes] ?? hoursAndMinutes(minutes));
  const isStated = usedPercent !== null;
  const level = usedPercent >= 100 ? "full" : (fullAt || usedPercent >= NEARLY_FULL) && "tight";
  return h(
    ".quota-window",
    { class: level },
    h(
      "header",
      facts(agentBadge(agent), limit ? `${name} (${limit})` : name),
      isStated && h("b", { title: `As the agent stated it ${age(statedAt)}` }, `${Math.round(usedPercent)}% used`),
    ),
    isStated && h("progress", { max: 100, value: usedPercent, "aria-label": `Used of ${agent}'s ${name}` }),
    facts(
      totalTokens > 0 && `${compact(totalTokens)} tokens`,
      totalTokens > 0 && (usd === null ? "unpriced" : money(usd) + (unpricedTokens ? " + unpriced" : "")),
      resetsAt && `${source === "stated" ? "resets" : "probably resets"} ${soon(resetsAt)}`,
    ),
    fullAt && h("p.warning", `At this pace it runs out ${soon(fullAt)}`),
  );
}
