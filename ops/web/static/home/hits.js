import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { link } from "../lib/route.js";
import { moreLink } from "../parts/controls.js";
import { empty } from "../parts/region.js";
import { hitRow } from "../parts/rows.js";

export function hitList({ hits, more, nextLimit, scope, remarks }, search) {
  if (!hits.length) {
    const filtered = Object.keys(search).length > 1;
    const widen = filtered && h("a.button", { href: link("", { q: search.q }) }, "Search without filters");
    return empty(`Nothing matches “${search.q.trim()}”`, scope, "Try other words, or leave out the quotes.", widen);
  }
  return [
    h("h2.label", more ? `The first ${counted(hits.length, "hit")}` : counted(hits.length, "hit")),
    remarks.map((remark) => h("p.footnote", remark)),
    h(".card", hits.map((hit) => hitRow(hit, search))),
    nextLimit && moreLink("Show more hits", nextLimit),
    h("p.footnote", scope),
  ];
}
