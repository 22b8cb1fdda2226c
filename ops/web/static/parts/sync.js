// A long sync's progress: in place of a view until the store holds a session, and then above it.

import { fill, h } from "../lib/dom.js";
import { counted, megabytes, number } from "../lib/format.js";
import { isLongSync, onStatus, status } from "../lib/status.js";
import { empty, failure } from "./region.js";

const READING = "Reading your agents' logs";

export function firstSyncView(life) {
  const node = h(".page.first-sync");
  const meter = progressMeter();
  const update = () => fill(node, content(status, meter));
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

function progressMeter() {
  const node = h("progress", { "aria-label": "Progress of the sync" });
  return ({ bytesProcessed, bytesTotal }) => (bytesTotal ? Object.assign(node, { max: bytesTotal, value: bytesProcessed }) : node);
}

function done({ committed, planned, bytesProcessed, bytesTotal }) {
  if (!planned) return "Looking for sessions…";
  return `${number(committed)} of ${counted(planned, "session")} · ${megabytes(bytesProcessed)} of ${megabytes(bytesTotal)}`;
}

function content({ offline, progress, problem }, meter) {
  if (offline) return failure(offline);
  if (progress) return empty(READING, meter(progress), done(progress), "The logs are only read, never changed.");
  if (problem) return failure(problem);
  return empty(
    "No sessions yet",
    "Backlore reads the logs of Codex, Claude Code and other agents. Sessions appear here as soon as they are synced.",
    "`backlore status` shows where it looked.",
  );
}
