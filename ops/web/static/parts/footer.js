import { fill, h } from "../lib/dom.js";
import { age, counted, number } from "../lib/format.js";
import { link } from "../lib/route.js";
import { onStatus } from "../lib/status.js";
import { facts } from "./labels.js";
import { withCode } from "./region.js";
import { checkupButton } from "./sync.js";

export function footer() {
  const summary = h("");
  const checkup = checkupButton("button.plain", "Check-up");
  const node = h("footer.status", summary, checkup);
  onStatus((now) => {
    node.dataset.state = now.offline ? "offline" : now.progress ? "syncing" : "idle";
    checkup.hidden = Boolean(now.offline);
    const content = now.offline ? h("span", now.offline.message, " ", withCode(now.offline.next ?? "")) : summaryOf(now);
    // A link that is replaced each second could not be clicked or keep the focus.
    if (!content.isEqualNode(summary.firstChild)) fill(summary, content);
  });
  return node;
}

function summaryOf({ progress, sessions, listed, syncedAt, failed }) {
  const title = sessions > listed && `And ${counted(sessions - listed, "sub-agent")}, each inside the session that started it`;
  const syncing = progress && `Syncing ${number(progress.committed)} of ${number(progress.planned)}`;
  return facts(
    h("a", { href: link("", { all: 1 }), title }, counted(listed, "session")),
    syncing || (syncedAt && `Synced ${age(syncedAt)}`),
    failed > 0 && checkupButton("button.plain.warning", `${counted(failed, "log")} not read`),
  );
}
