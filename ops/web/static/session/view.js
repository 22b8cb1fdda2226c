// The address holds the selected item as `at`, and as `top` how far the reader has scrolled since.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { current, go, link, linkWith, remember } from "../lib/route.js";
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
// Browsers limit how often the address may change.
const SCROLL_MS = 200;

const wordsOf = ({ find, q }) => (find?.trim() ? { find } : { q });
const preferredView = () => localStorage.getItem("transcript") ?? "all";

export function sessionView(life) {
  const side = sidebar(life);
  const head = header({ list: side.choose, show: showView, reload: follow });
  const notices = h(".notices");
  const scroller = h(".scroller", { tabindex: -1 });
  const toStart = h("button", { hidden: true, title: "Go to the start (g)", onclick: () => goTo(null) }, "↑ Start");
  const toEnd = h("button", { hidden: true, title: "Go to the end (G)", onclick: () => goTo("end") }, "↓ End");
  const node = h(".session", side.node, h("section.reader", head.node, notices, scroller, h(".ends", toStart, toEnd)));
  const resizes = new ResizeObserver(showPlace);
  let params = {};
  let session = null;
  let transcript = null;
  let scrollTimer = null;

  const isLive = () => Math.abs(Date.now() - session.at) < LIVE_MS;
  const viewOf = ({ view = preferredView() }) => (view === "talk" ? "talk" : "all");

  /** The address may already be another view's, which has not been told yet. */
  function note(changes) {
    const now = current();
    if (life.aborted || now.view !== "session" || now.params.id !== params.id) return;
    remember(changes);
    params = current().params;
  }

  function noteScroll() {
    if (!scrollTimer) return;
    forgetScroll();
    if (transcript.isScrolled) note({ top: isLive() && transcript.isAtEnd ? "end" : transcript.top });
  }

  function forgetScroll() {
    clearTimeout(scrollTimer);
    scrollTimer = null;
  }

  function showPlace() {
    if (!transcript) return;
    toStart.hidden = transcript.isAtStart;
    toEnd.hidden = transcript.isAtEnd;
    side.follow(transcript.positionInSight);
  }

  async function goTo(at) {
    note({ at, top: at === null && isLive() ? "0:0" : null });
    await transcript.openAt(at);
    showPlace();
  }

  /** The server knows the events that are not loaded. */
  async function jump(to, otherwise) {
    const mine = transcript;
    const from = transcript.selected || !transcript.isAtStart ? transcript.placeInSight : null;
    const { position, error } = await get("/api/jump", { id: params.id, to, from }).catch((error) => ({ error }));
    if (mine !== transcript || life.aborted) return;
    if (error || position === null) toast(error?.message ?? otherwise);
    else await goTo(position);
  }

  /** A link to a place in this session keeps the search, the view and the list, and also works a second time. */
  function stayInSession(event) {
    const href = event.target.closest("a")?.getAttribute("href") ?? "";
    const { id, at } = Object.fromEntries(new URLSearchParams(href.split("#/session?")[1]));
    if (!at || ![session?.name, params.id].includes(id) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (at === params.at) goTo(at);
    else go(linkWith({ at, top: null }));
  }

  /** Gives whether the heading has changed. */
  async function loadHeader(more) {
    const id = params.id;
    const loaded = await get("/api/session", { id, ...more });
    if (id !== params.id || life.aborted) return false;
    const before = session;
    session = loaded;
    head.update(session, viewOf(params));
    // The first heading lacks the price, which also tells of its sub-agents' work.
    const compared = (one) => JSON.stringify([one?.revision, one?.subagents, before?.usage && [one.usage, one.forks]]);
    return compared(before) !== compared(session);
  }

  // The footer says when the server is gone, and the next change tries again.
  async function follow() {
    if (!session || !(await loadHeader().catch(() => false))) return;
    side.refresh();
    await transcript.catchUp();
  }

  function newTranscript() {
    transcript?.close();
    const onSelect = (at) => {
      note({ at, top: transcript.top });
      showPlace();
    };
    transcript = new Transcript(params.id, { scroller, view: viewOf(params), onSelect });
    fill(scroller, transcript.node);
    resizes.disconnect();
    resizes.observe(transcript.node);
    return transcript;
  }

  async function open() {
    const mine = newTranscript();
    session = null;
    fill(notices);
    try {
      await loadHeader({ quick: 1 });
    } catch (error) {
      if (mine !== transcript) return;
      head.clear();
      fill(scroller, failure(error, open), h("p.state", h("a", { href: link("") }, "Back to the sessions")));
      return;
    }
    if (mine !== transcript || life.aborted) return;
    if (session.windowed) fill(notices, fetchingNotice(session, () => params.id === mine.id && open()));
    const shown = showPosition();
    side.update(session, parseInt(params.top ?? params.at) || 0);
    await shown;
    if (document.activeElement.tagName !== "INPUT") scroller.focus();
    follow();
  }

  function showPosition() {
    const at = params.at ?? (isLive() && !params.top ? "end" : null);
    return transcript.openAt(at, wordsOf(params), params.top).then(showPlace);
  }

  /** Shows "talk" or "all" from the place where the reader is, and keeps to that choice in other sessions. */
  function showView(view) {
    if (!session || view === viewOf(params)) return;
    localStorage.setItem("transcript", view);
    note({ view, top: transcript.isAtStart ? "0:0" : transcript.isAtEnd ? "end" : `${transcript.positionInSight}:0` });
    redraw();
  }

  function redraw() {
    head.update(session, viewOf(params));
    newTranscript();
    return showPosition();
  }

  function update(given) {
    const before = params;
    params = given;
    forgetScroll();
    if (params.id !== before.id || !session) return open();
    side.update(session);
    head.update(session, viewOf(params));
    if (viewOf(params) !== transcript.view) return redraw();
    const hasMoved = params.at !== before.at || params.top !== before.top;
    return hasMoved ? showPosition() : transcript.highlight(wordsOf(params));
  }

  onChange("store", follow, life);
  node.addEventListener("click", stayInSession);
  scroller.addEventListener("scroll", () => {
    showPlace();
    scrollTimer ??= setTimeout(noteScroll, SCROLL_MS);
  });
  // Whatever leaves this place finds it in the address.
  for (const type of ["pointerdown", "keydown"]) addEventListener(type, noteScroll, { capture: true, signal: life });
  life.addEventListener("abort", () => {
    forgetScroll();
    transcript?.close();
    resizes.disconnect();
  });

  const keys = {
    j: () => transcript.step(1),
    k: () => transcript.step(-1),
    J: () => jump("next-prompt", "This is the last prompt."),
    K: () => jump("previous-prompt", "This is the first prompt."),
    f: () => jump("failure", "No call failed in this session."),
    p: () => transcript.selected?.querySelector(".passed")?.click(),
    o: () => transcript.selected?.querySelector("summary")?.click(),
    g: () => goTo(null),
    G: () => goTo("end"),
    v: () => showView(viewOf(params) === "talk" ? "all" : "talk"),
    c: () => session && copyResume(session),
    "[": () => side.step(-1),
    "]": () => side.step(1),
    t: side.toggle,
    "/": side.focusFind,
    ...head.keys,
  };
  return { node, update, keys };
}
