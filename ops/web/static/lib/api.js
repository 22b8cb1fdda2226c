import { queryString } from "./route.js";

/** A failure that names its cause and the next step. `isOffline` says that asking again will do once the server is back. */
export class Problem extends Error {
  constructor(message, next, isOffline = false) {
    super(message);
    Object.assign(this, { next, isOffline });
  }
}

/** `path` starts at the server's root, which a relay may have put below a prefix. */
export function url(path, params = {}) {
  return new URL("../.." + path + queryString(params), import.meta.url).href;
}

export function get(path, params, signal) {
  return request(url(path, params), { signal });
}

export function post(path, params, body) {
  const headers = { "content-type": "application/json" };
  return request(url(path, params), { method: "POST", headers, body: JSON.stringify(body) });
}

async function request(address, options) {
  function unanswered(error) {
    if (error.name === "AbortError") throw error;
    // A write may have arrived, so only the person repeats it.
    throw new Problem("The server does not answer.", "Start it again with `backlore serve`.", !options.method);
  }
  const response = await fetch(address, options).catch(unanswered);
  if (response.ok) return JSON.parse(await response.text().catch(unanswered));
  const { error } = await response.json().catch(() => ({}));
  throw new Problem(error?.message ?? `The server answered with status ${response.status}.`, error?.nextStep);
}
