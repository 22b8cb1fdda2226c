// Whether a session left a check failing. That is slow to work out, so it is asked only for the rows in sight.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { whenAnswered } from "../lib/status.js";

const AT_ONCE = 20;
// The last answers, so that a list that is refreshed does not flicker.
const known = new Map();
const watched = new Set();
const wanted = new Set();
let isAsking = false;

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting) wanted.add(target);
  for (const row of watched) if (!row.isConnected || wanted.has(row)) forget(row);
  if (!isAsking) ask();
});

/** Fills the row's `.failing` once it comes into sight. */
export function withFailing(row) {
  show(row);
  watched.add(row);
  sight.observe(row);
  return row;
}

function forget(row) {
  watched.delete(row);
  sight.unobserve(row);
}

function show(row) {
  const check = known.get(row.dataset.session);
  const title = check && [check.command, check.line].filter(Boolean).join("\n");
  fill(row.querySelector(".failing"), check && h("span.badge.bad", { title }, "still failing")).hidden = !check;
}

async function ask() {
  for (const row of wanted) if (!row.isConnected) wanted.delete(row);
  const rows = [...wanted].slice(0, AT_ONCE);
  if (!(isAsking = rows.length > 0)) return;
  const started = Date.now();
  try {
    const failing = await get("/api/failing", { id: rows.map((row) => row.dataset.session) });
    for (const row of rows) {
      known.set(row.dataset.session, failing[row.dataset.session]);
      show(row);
    }
  } catch (error) {
    // The list itself says why the store cannot be read.
    if (error.isOffline) return whenAnswered(ask);
  }
  for (const row of rows) wanted.delete(row);
  // The server gets time for what the reader asks.
  setTimeout(ask, Date.now() - started);
}
