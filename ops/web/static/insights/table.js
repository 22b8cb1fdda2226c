import { h } from "../lib/dom.js";
import { segments } from "../parts/controls.js";

/** A column is [heading, (row) => content, className]. */
export function table(columns, rows, { isCurrent } = {}) {
  const line = (row) => h("tr", { "aria-current": isCurrent?.(row) && "true" }, columns.map(([, cell, style]) => h("td", { class: style }, cell(row))));
  const head = h("tr", columns.map(([heading, , style]) => h("th", { class: style }, heading)));
  return h(".card.wide", h("table.figures", h("thead", head), h("tbody", rows.map(line))));
}

/** A bar of `value` out of `most`, of which `bad` is marked. */
export function meter(value, most, { series = 0, bad = 0 } = {}) {
  const part = (size, colour) => size > 0 && h("span", { "--share": size / most, "--colour": `var(--${colour})` });
  return h(".meter", part(value - bad, `series-${series}`), part(bad, "bad"));
}

export function section(title, aside, ...content) {
  return h("section", h("h2.label", h("span", title), aside), content);
}

/** A heading with controls beside it. */
export function sectionHead(title, ...controls) {
  return h(".section-head", h("h2.label", title), controls);
}

export function choice(name, options, value) {
  const { node, update } = segments(name, options);
  update({ [name]: value });
  return node;
}

/** A list beside the evidence for its chosen row, which `key` names. */
export function split(list, key, ...evidence) {
  return h(".split", list, h(".panel.evidence", { "data-scroll": `evidence ${key}` }, evidence));
}
