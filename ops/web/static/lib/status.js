// Asks the server how the store is doing, for as long as the page is in sight.

import { get } from "./api.js";

const EVERY_MS = 1000;
const LONG_SYNC_SESSIONS = 20;
const CALM_MS = 2500;
const listeners = new Set();

export let status = null;

/** Calls `listener(status, previous)` after every look, until `signal` aborts. */
export function onStatus(listener, signal) {
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
}

/** Calls `listener` whenever `part` of the status, "store" or "board", has a new revision. */
export function onChange(part, listener, signal) {
  onStatus((now, before) => before && now.revisions[part] !== before.revisions[part] && listener(), signal);
}

/** Keeps a list up with the store. Rows must not move under someone who is choosing among them, so it waits for calm. */
export function keepFresh(list, refresh, signal) {
  let isStale = false;
  let pointedAt = 0;
  list.addEventListener("pointermove", () => (pointedAt = Date.now()));
  onChange("store", () => (isStale = true), signal);
  onStatus(() => {
    if (!isStale || Date.now() - pointedAt < CALM_MS || list.querySelector(":focus-visible")) return;
    isStale = false;
    refresh();
  }, signal);
}

/** A first sync or a rebuild, as against the many short ones that follow a live session. */
export const isLongSync = ({ progress, offline }) => !offline && progress?.planned >= LONG_SYNC_SESSIONS;

export function afterLongSync(listener, signal) {
  onStatus((now, before) => before && isLongSync(before) && !isLongSync(now) && listener(), signal);
}

export async function watchStatus() {
  if (!document.hidden || !status) {
    const before = status;
    status = await get("/api/status").catch((offline) => ({ revisions: {}, ...before, offline }));
    for (const listener of [...listeners]) listener(status, before);
  }
  setTimeout(watchStatus, EVERY_MS);
}
