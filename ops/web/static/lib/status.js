// Asks the server how the store is doing, for as long as the page is in sight.

import { get } from "./api.js";

const EVERY_MS = 1000;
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

export async function watchStatus() {
  if (!document.hidden || !status) {
    const before = status;
    status = await get("/api/status").catch((offline) => ({ revisions: {}, ...before, offline }));
    for (const listener of [...listeners]) listener(status, before);
  }
  setTimeout(watchStatus, EVERY_MS);
}
