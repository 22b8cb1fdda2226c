// The findings of `backlore doctor`. It reads the whole archive, so it runs only when it is asked for.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { dialog } from "./overlays.js";
import { loaded, withCode } from "./region.js";

const AREAS = { agents: "Agents' logs", store: "Store", config: "Config", service: "Service", registration: "Agents' access to the store" };
const STYLES = { ok: "good", warning: "warning", problem: "bad" };

export function showCheckup() {
  const waiting = h("p.hint", "Checking the agents' folders and every byte of the store…");
  const findings = loaded(".findings", async (signal) => report(await get("/api/doctor", {}, signal).finally(() => waiting.remove())));
  dialog("Check-up", h(".body", waiting, findings));
}

function report({ findings }) {
  const count = (level) => counted(findings.filter((finding) => finding.level === level).length, level);
  const areas = Object.entries(AREAS).map(([area, heading]) => {
    const own = findings.filter((finding) => finding.area === area);
    return own.length > 0 && h("section", h("h3.label", heading), own.map(findingRow));
  });
  return [h("p.verdict", `${count("problem")}, ${count("warning")}`), areas];
}

function findingRow({ level, text, nextStep }) {
  return h(".finding-row", h("span.badge", { class: STYLES[level] }, level), h("", h("p", withCode(text)), nextStep && h("p.hint", withCode(nextStep))));
}
