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

export const star = ({ starred }) => starred && h("span.star-mark", { role: "img", "aria-label": "Starred" }, "★");
export const tagBadges = ({ tags = [] }) => tags.map((tag) => h("span.badge.tag", `#${tag}`));

/** A path that loses its start, and not its end, where it does not fit. */
export function pathLabel(path, title = path) {
  return h("span.keep-end", { title }, h("bdi", { dir: "ltr" }, path));
}

export function when(at) {
  return at && h("time.age", { datetime: new Date(at).toISOString(), title: moment(at) }, age(at));
}

export function renewAges() {
  for (const node of document.querySelectorAll("time.age")) {
    const text = age(node.dateTime);
    if (node.textContent !== text) node.textContent = text;
  }
}

/** Short facts on one line, with dots between them. */
export function facts(...parts) {
  return h("span.facts", parts.flat().filter(Boolean).map((part) => (typeof part === "string" ? h("span", part) : part)));
}

export function sessionLink(name, at, ...content) {
  return h("a", { href: link("session", { id: name, at }) }, content);
}
