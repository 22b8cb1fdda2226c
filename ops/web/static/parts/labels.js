import { h } from "../lib/dom.js";
import { age, moment } from "../lib/format.js";
import { link } from "../lib/route.js";

export function agentBadge(agent) {
  return h("span.agent", { "data-agent": agent }, agent);
}

export function hostBadge(host) {
  return host && h("span.badge.host", { title: `On the SSH host ${host}` }, host);
}

export function failedBadge(exitCode) {
  return h("span.badge.bad", exitCode === null ? "failed" : `exit ${exitCode}`);
}

export function when(at) {
  return at && h("time", { datetime: new Date(at).toISOString(), title: moment(at) }, age(at));
}

/** Short facts on one line, with dots between them. */
export function facts(...parts) {
  return h("span.facts", parts.filter(Boolean).map((part) => (typeof part === "string" ? h("span", part) : part)));
}

export function sessionLink(name, at, ...content) {
  return h("a", { href: link("session", { id: name, at }) }, content);
}
