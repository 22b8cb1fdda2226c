import { queryString } from "./route.js";

/** A failure that names its cause and the next step. */
export class Problem extends Error {
  constructor(message, next) {
    super(message);
    this.next = next;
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
  const response = await fetch(address, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Problem("The server does not answer.", "Start it again with `backlore serve`.");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw new Problem(error?.message ?? `The server answered with status ${response.status}.`, error?.nextStep);
}
