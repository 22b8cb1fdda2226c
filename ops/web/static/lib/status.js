// Asks the server how the store is doing, for as long as the page is in sight.

import { get, Problem } from "./api.js";

const EVERY_MS = 1000;
const PATIENCE_MS = 5000;
const LONG_SYNC_SESSIONS = 20;
const CALM_MS = 2500;
// After a refresh, a list rests for so many times as long as that took.
const REST = 3;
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

/** Calls `listener` once, after the next look that the server answers. */
export function whenAnswered(listener) {
  const waiting = new AbortController();
  onStatus((now) => {
    if (now.offline) return;
    waiting.abort();
    listener();
  }, waiting.signal);
}

/**
 * Keeps a list up with the store. Rows must not move under the pointer, so it waits for calm.
 * Refreshes lie at least `restMs` apart, and at most `mostMs` even if the store stays as it is.
 */
export function keepFresh(list, refresh, signal, { restMs = 0, mostMs = Infinity } = {}) {
  let isStale = false;
  let [refreshedAt, notBefore, pointedAt] = [Date.now(), 0, 0];
  list.addEventListener("pointermove", () => (pointedAt = Date.now()));
  onChange("store", () => (isStale = true), signal);
  onStatus(async ({ offline }) => {
    const now = Date.now();
    if (offline || !(isStale || now - refreshedAt > mostMs)) return;
    if (now < notBefore || now - pointedAt < CALM_MS || list.ariaBusy) return;
    [isStale, refreshedAt, notBefore] = [false, now, Infinity];
    try {
      await refresh();
    } finally {
      notBefore = Date.now() + Math.max(restMs, REST * (Date.now() - now));
    }
  }, signal);
}

/** A first sync or a rebuild, as against the many short ones that follow a live session. */
export const isLongSync = ({ progress, offline }) => !offline && progress?.planned >= LONG_SYNC_SESSIONS;

export function afterLongSync(listener, signal) {
  onStatus((now, before) => before && isLongSync(before) && !isLongSync(now) && listener(), signal);
}

function publish(now) {
  const before = status;
  status = now;
  for (const listener of [...listeners]) listener(now, before);
}

export async function watchStatus() {
  if (!document.hidden || !status) {
    const without = (offline) => ({ revisions: {}, ...status, offline });
    // A suspended server takes the request, and answers it once it goes on.
    const silence = new Problem("The server does not answer.", "If it is suspended, resume it with `fg`.");
    const patience = setTimeout(() => publish(without(silence)), PATIENCE_MS);
    const now = await get("/api/status").catch(without);
    clearTimeout(patience);
    publish(now);
  }
  setTimeout(watchStatus, EVERY_MS);
}
