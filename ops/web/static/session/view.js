import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { link, remember } from "../lib/route.js";
import { onChange } from "../lib/status.js";
import { toast } from "../parts/overlays.js";
import { failure } from "../parts/region.js";
import { copyResume } from "./actions.js";
import { header } from "./header.js";
import { fetchingNotice } from "./remote.js";
import { sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";

// A session that was written to this recently opens at its end.
const LIVE_MS = 60_000;

export function sessionView(life) {
  const side = sidebar(life);
  const head = h("header.session-head");
  const notices = h(".notices");
  const scroller = h(".scroller", { tabindex: -1 });
  const toStart = h("button", { hidden: true, title: "Go to the start (g)", onclick: () => jumps.start() }, "↑ Start");
  const toEnd = h("button", { hidden: true, title: "Go to the end (G)", onclick: () => jumps.end() }, "↓ End");
  const node = h(".session", side.node, h("section.reader", head, notices, scroller, h(".ends", toStart, toEnd)));
  const resizes = new ResizeObserver(showPlace);
  let params = {};
  let session = null;
  let transcript = null;

  const words = () => params.find || params.q || "";
  const jumps = {
    start: () => transcript.openAt(null),
    end: () => transcript.openAt("end").then(() => life.aborted || remember({ at: "end" })),
    failure: () => jump("failure", "No call failed in this session."),
    prompts: () => side.choose("prompts"),
  };

  function showPlace() {
    if (!transcript) return;
    toStart.hidden = transcript.isAtStart;
    toEnd.hidden = transcript.isAtEnd;
    side.follow(transcript.positionInSight);
  }

  /** The server knows the events that are not loaded. */
  async function jump(to, otherwise) {
    const mine = transcript;
    const from = transcript.selected || !transcript.isAtStart ? transcript.positionInSight : null;
    const { position, error } = await get("/api/jump", { id: params.id, to, from }).catch((error) => ({ error }));
    if (mine !== transcript || life.aborted) return;
    if (error || position === null) return void toast(error?.message ?? otherwise);
    remember({ at: position });
    await transcript.openAt(position);
    showPlace();
  }

  async function loadHeader() {
    const mine = transcript;
    const loaded = await get("/api/session", { id: params.id });
    if (mine !== transcript || life.aborted) return false;
    const changed = JSON.stringify(loaded) !== JSON.stringify(session);
    if (changed) fill(head, header(loaded, jumps));
    session = loaded;
    document.title = `${session.title} · Backlore`;
    return changed;
  }

  async function open() {
    transcript?.close();
    const onSelect = (at) => {
      remember({ at });
      showPlace();
    };
    const mine = (transcript = new Transcript(params.id, { scroller, onSelect }));
    session = null;
    fill(notices);
    try {
      await loadHeader();
    } catch (error) {
      if (mine !== transcript) return;
      fill(head);
      fill(scroller, failure(error), h("p.state", h("a", { href: link("") }, "Back to the sessions")));
      return;
    }
    if (mine !== transcript || life.aborted) return;
    fill(scroller, transcript.node);
    resizes.disconnect();
    resizes.observe(transcript.node);
    side.update(session);
    if (session.windowed) fill(notices, fetchingNotice(session, () => mine === transcript && open()));
    await showPosition();
    if (document.activeElement.tagName !== "INPUT") scroller.focus();
  }

  function showPosition() {
    const isLive = Math.abs(Date.now() - session.at) < LIVE_MS;
    return transcript.openAt(params.at ?? (isLive ? "end" : null), words()).then(showPlace);
  }

  function update(given) {
    const before = params;
    params = given;
    if (params.id !== before.id || !session) return open();
    side.update(session);
    document.title = `${session.title} · Backlore`;
    return params.find !== before.find ? transcript.highlight(words()) : showPosition();
  }

  // The footer says when the server is gone, and the next change tries again.
  const follow = async () => session && (await loadHeader().catch(() => false)) && transcript.catchUp();
  onChange("store", follow, life);
  scroller.addEventListener("scroll", showPlace);
  life.addEventListener("abort", () => {
    transcript?.close();
    resizes.disconnect();
  });

  const keys = {
    j: () => transcript.step(1),
    k: () => transcript.step(-1),
    J: () => jump("next-prompt", "This is the last prompt."),
    K: () => jump("previous-prompt", "This is the first prompt."),
    f: jumps.failure,
    p: () => transcript.selected?.querySelector(".passed")?.click(),
    o: () => transcript.selected?.querySelector("summary")?.click(),
    g: jumps.start,
    G: jumps.end,
    c: () => session && copyResume(session),
    "[": () => side.step(-1),
    "]": () => side.step(1),
    t: side.toggle,
    "/": side.focusFind,
  };
  return { node, update, keys };
}
