// Stacked columns, each of them a link.

import { h } from "../lib/dom.js";

const LABELS = 7;

/** A column is { label, year, href, values }, with one value for each of `names`. Its year may be left out. */
export function stackedChart(columns, names, { format, formatTick }) {
  const ticks = roundTicks(Math.max(...columns.map(({ values }) => sum(values))));
  const every = Math.ceil(columns.length / LABELS);

  function column({ label: short, year, href, values }, n) {
    const label = year ? `${short}, ${year}` : short;
    const total = sum(values);
    const parts = values.map((value, series) => value > 0 && h("span", { "--share": value / ticks[0], "--colour": colour(series) }));
    const lines = values.map((value, series) => value > 0 && h("div", swatch(series), h("span", names[series]), h("b", format(value))));
    const tip = h(".tip", { class: n > columns.length / 2 && "left" }, h("div", h("b", label), h("b", format(total))), lines);
    const tick = (columns.length - 1 - n) % every === 0 && h("span.tick", short, year && year !== columns[n - every]?.year && h("span", String(year)));
    return total ? h("a.column", { href, "aria-label": `${label}: ${format(total)}` }, h(".stack", parts), tick, tip) : h(".column", tick);
  }

  return h(
    ".card.chart",
    h(".legend", names.map((name, series) => h("span", swatch(series), name))),
    h(".plot", h(".grid", ticks.map((tick) => h("div", h("span", formatTick(tick))))), h(".columns", columns.map(column))),
  );
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const swatch = (series) => h("i.swatch", { "--colour": colour(series) });
const colour = (series) => `var(--series-${series})`;

/** From the top down to 0. */
function roundTicks(most) {
  if (!most) return [1, 0];
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => power * factor * 4 >= most);
  const steps = Math.ceil(most / step);
  return Array.from({ length: steps + 1 }, (_, n) => (steps - n) * step);
}
