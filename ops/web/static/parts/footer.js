import { fill, h } from "../lib/dom.js";
import { age, counted, number } from "../lib/format.js";
import { onStatus } from "../lib/status.js";
import { facts } from "./labels.js";
import { withCode } from "./region.js";

export function footer() {
  const node = h("footer.status");
  onStatus(({ offline, progress, sessions, syncedAt, failed }) => {
    node.dataset.state = offline ? "offline" : progress ? "syncing" : "idle";
    if (offline) return fill(node, h("span", offline.message, " ", withCode(offline.next ?? "")));
    const syncing = progress && `Syncing ${number(progress.committed)} of ${number(progress.planned)}`;
    const unread = failed > 0 && h("span.warning", withCode(`${counted(failed, "log")} not read: see \`backlore status\``));
    return fill(node, facts(counted(sessions, "session"), syncing || (syncedAt && `Synced ${age(syncedAt)}`), unread));
  });
  return node;
}
