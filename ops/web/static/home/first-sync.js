// What stands in for a view until the store holds a session.

import { fill, h } from "../lib/dom.js";
import { counted, megabytes, number } from "../lib/format.js";
import { onStatus, status } from "../lib/status.js";
import { empty, failure } from "../parts/region.js";

export function firstSyncView(life) {
  const node = h(".page.first-sync");
  const meter = h("progress", { "aria-label": "Progress of the sync" });
  const update = () => fill(node, content(status, meter));
  onStatus(update, life);
  return { node, update };
}

function content({ offline, progress, problem }, meter) {
  if (offline) return failure(offline);
  if (progress) {
    const { committed, planned, bytesProcessed, bytesTotal } = progress;
    if (bytesTotal) Object.assign(meter, { max: bytesTotal, value: bytesProcessed });
    const done = `${number(committed)} of ${counted(planned, "session")} · ${megabytes(bytesProcessed)} of ${megabytes(bytesTotal)}`;
    return empty("Reading your agents’ logs", meter, planned ? done : "Looking for sessions…", "The logs are only read, never changed.");
  }
  if (problem) return failure(problem);
  return empty(
    "No sessions yet",
    "Backlore reads the logs of Codex, Claude Code, DSH, Trae, Gemini CLI and OpenCode. Sessions appear here as soon as they are synced.",
    "`backlore status` shows where it looked.",
  );
}
