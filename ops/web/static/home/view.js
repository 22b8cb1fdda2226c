import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { SEARCH_PARAMS, SESSION_FILTERS, WITHOUT_PROJECT } from "../lib/filters.js";
import { rowKeys } from "../lib/keys.js";
import { link, pick } from "../lib/route.js";
import { keepFresh, onChange } from "../lib/status.js";
import { region } from "../parts/region.js";
import { filterBar } from "./filters.js";
import { openHandoffs } from "./handoffs.js";
import { searchResults } from "./hits.js";
import { quotaWindows } from "./quota.js";
import { recapPanel } from "./recap.js";
import { projectList, sessionList } from "./recent.js";

// A window resets, and a day ends, without any change to the store.
const FIGURES = { restMs: 20_000, mostMs: 60_000 };

export function homeView(life) {
  const filters = filterBar();
  const list = region("section.listing");
  const handoffs = region("section.handoffs");
  const quota = region("section.quota");
  const recap = recapPanel();
  const side = h("aside", handoffs.node, quota.node, recap.node);
  const node = h(".page", h(".home", filters.node, list.node, side));
  const searchReplies = new Map();
  let params = {};
  // The filters for which the recap and the quota are shown.
  let figuresOf = null;

  const isSearch = () => Boolean(params.q?.trim());
  const without = (given, names) => link("", { ...given, ...Object.fromEntries(names.map((name) => [name, null])) });

  function showHandoffs(options) {
    const project = params.project === WITHOUT_PROJECT ? null : params.project;
    return handoffs.show((signal) => openHandoffs(project, signal), options);
  }

  /** One after the other, so that the server has a reader left for a session that is opened meanwhile. */
  async function showFigures(options) {
    await quota.show((signal) => quotaWindows(params.agent, signal), { quietly: true });
    if (!life.aborted) await recap.show(options);
  }

  async function loadList(signal) {
    if (isSearch()) return searchResults(pick(params, SEARCH_PARAMS), Number(params.limit), searchReplies, signal);
    const ask = (path) => get(path, pick(params, [...SESSION_FILTERS, "limit"]), signal);
    if (!params.project && !params.all) return projectList(await ask("/api/projects"));
    const reply = await ask("/api/sessions");
    if (reply.project) document.title = `${reply.project.name} · Backlore`;
    return sessionList(reply, params);
  }

  async function update(given) {
    const isLonger = given.limit !== params.limit && without(given, ["limit"]) === without(params, ["limit"]);
    if (!isLonger) {
      node.scrollTop = 0;
      searchReplies.clear();
    }
    params = given;
    filters.update(params);
    side.hidden = isSearch();
    await Promise.all([list.show(loadList), isSearch() || showHandoffs()]);
    // These need the price list, which takes the server a while to load. So they wait for the first screen.
    const wanted = without(params, ["limit", "all", "since", "until"]);
    if (params !== given || life.aborted || isSearch() || figuresOf === wanted) return;
    figuresOf = wanted;
    showFigures();
  }

  function refreshList() {
    searchReplies.clear();
    return list.show(loadList, { quietly: true });
  }

  keepFresh(list.node, refreshList, life);
  keepFresh(side, () => (isSearch() ? (figuresOf = null) : figuresOf && showFigures({ quietly: true })), life, FIGURES);
  onChange("board", () => showHandoffs({ quietly: true }), life);
  return { node, update, keys: rowKeys(list.node) };
}
