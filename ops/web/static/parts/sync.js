// A long sync's progress: in place of a view until the store holds a session, and then above it.

import { fill, h } from "../lib/dom.js";
import { counted, megabytes, number } from "../lib/format.js";
import { isLongSync, onStatus, status } from "../lib/status.js";
import { toast } from "./overlays.js";
import { empty, failure } from "./region.js";

const READING = "Reading your agents' logs";

export function firstSyncView(life) {
  const node = h(".page.first-sync");
  const meter = progressMeter();
  function update() {
    const shown = content(status, meter);
    // A button that is replaced each second could not be clicked. The meter has moved into the new content.
    if (status.progress || !shown.isEqualNode(node.firstChild)) fill(node, shown);
  }
  onStatus(update, life);
  return { node, update };
}

export function syncBanner() {
  const node = h(".sync-banner", { hidden: true });
  const meter = progressMeter();
  onStatus((now) => {
    node.hidden = !(now.ready && isLongSync(now));
    if (node.hidden) return;
    fill(node, h("b", READING), meter(now.progress), h("span", done(now.progress)), h("span.hint", "Search and figures cover what is read so far."));
  });
  return node;
}

export function checkupButton(selector, label) {
  const onclick = () => import("./checkup.js").then(({ showCheckup }) => showCheckup(), () => toast("The check-up could not be loaded."));
  return h(selector, { title: "The findings of backlore doctor", onclick }, label);
}

function progressMeter() {
  const node = h("progress", { "aria-label": "Progress of the sync" });
  return ({ bytesProcessed, bytesTotal }) => (bytesTotal ? Object.assign(node, { max: bytesTotal, value: bytesProcessed }) : node);
}

function done({ committed, planned, bytesProcessed, bytesTotal }) {
  if (!planned) return "Looking for sessions…";
  return `${number(committed)} of ${counted(planned, "session")} · ${megabytes(bytesProcessed)} of ${megabytes(bytesTotal)}`;
}

function content({ offline, progress, problem, watching }, meter) {
  if (offline) return failure(offline);
  if (progress) return empty(READING, meter(progress), done(progress), "The logs are only read, never changed.");
  if (problem) return failure(problem);
  return empty(
    "No sessions yet",
    "Backlore reads the logs of Codex, Claude Code and other agents. Sessions appear here as soon as they are synced.",
    !watching && "This server was started with `--no-watch`. Run `backlore sync` to read the logs.",
    checkupButton("button", "Show where it looks"),
  );
}
