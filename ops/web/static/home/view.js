import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { rowKeys } from "../lib/keys.js";
import { pick } from "../lib/route.js";
import { afterLongSync, keepFresh, onChange } from "../lib/status.js";
import { region } from "../parts/region.js";
import { filterBar, SEARCH_PARAMS, SESSION_FILTERS } from "./filters.js";
import { openHandoffs } from "./handoffs.js";
import { hitList } from "./hits.js";
import { projectList, sessionList } from "./recent.js";

export function homeView(life) {
  const filters = filterBar();
  const list = region("section.listing");
  const side = region("aside");
  const node = h(".page", h(".home", filters.node, list.node, side.node));
  let params = {};

  const isSearch = () => Boolean(params.q?.trim());
  const showHandoffs = (options) => side.show((signal) => openHandoffs(params.project, signal), options);
  const showList = (options) => list.show(loadList, options);

  async function loadList(signal) {
    const ask = (path, names) => get(path, pick(params, [...names, "limit"]), signal);
    if (isSearch()) return hitList(await ask("/api/search", SEARCH_PARAMS), pick(params, SEARCH_PARAMS));
    if (params.project || params.all) return sessionList(await ask("/api/sessions", SESSION_FILTERS), params);
    return projectList(await ask("/api/projects", SESSION_FILTERS));
  }

  function update(given) {
    if (given.limit === undefined) node.scrollTop = 0;
    params = given;
    filters.update(params);
    side.node.hidden = isSearch();
    showList();
    if (!isSearch()) showHandoffs();
  }

  keepFresh(list.node, () => isSearch() || showList({ quietly: true }), life);
  afterLongSync(() => isSearch() && showList(), life);
  onChange("board", () => showHandoffs({ quietly: true }), life);
  return { node, update, keys: rowKeys(list.node) };
}
