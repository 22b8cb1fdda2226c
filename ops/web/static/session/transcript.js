// A window onto a session: pages of items are added at either end as they come into sight, and dropped at the other.

import { get } from "../lib/api.js";
import { fill, h, unfold } from "../lib/dom.js";
import { neighbour } from "../lib/keys.js";
import { markMatches } from "../parts/marks.js";
import { failure } from "../parts/region.js";
import { showPass } from "./call.js";
import { itemNode } from "./items.js";

const MOST_ITEMS = 900;
// How far back new lines may change what is shown: a call gets its result, a turn is undone.
const UNSETTLED_ITEMS = 40;
const NEAR_END_PIXELS = 80;
// The items that can be selected: its own, and those in its unfolded runs of work.
const ROWS = ":scope > .item, :scope > .work > .run[open] > div > .transcript > .items > .item";

const differ = (one, other) => JSON.stringify(one) !== JSON.stringify(other);

export class Transcript {
  #items = new Map();
  // The transcripts inside this one: of sub-agents by their name, and of runs of work by their position.
  #nested = new Map();
  #list = h(".items");
  #edges = { earlier: h(".edge"), later: h(".edge") };
  #has = { earlier: false, later: false };
  #turns = Promise.resolve();
  #pattern = null;
  #words;
  #observer;
  #placedAt = 0;
  #isClosed = false;
  selected = null;
  node = h(".transcript", this.#edges.earlier, this.#list, this.#edges.later);

  /**
   * Without a `scroller` it lies inside another, and loads more only when asked. It is then a sub-agent's, or the `run`
   * of work { first, last } of its `owner`. `view` is "all" or "talk".
   */
  constructor(id, { scroller, onSelect, view = "all", run, owner, words = {} } = {}) {
    Object.assign(this, { id, scroller, onSelect, view, run, owner });
    this.#words = words;
    if (!scroller) return;
    const onSight = (entries) => entries.forEach((entry) => entry.isIntersecting && entry.target.querySelector(":scope > button")?.click());
    this.#observer = new IntersectionObserver(onSight, { root: scroller, rootMargin: "600px" });
    this.#list.addEventListener("click", (event) => {
      if (!event.target.closest("a")) this.#select(this.#rows().findLast((node) => node.contains(event.target)));
    });
  }

  /** Of the selected item if it is in sight, else of the first that is. */
  get positionInSight() {
    return this.#inSight()?.dataset.position;
  }

  /** The same, but just before a run of work, whose first call has the run's position. */
  get placeInSight() {
    return this.#inSight()?.matches(".work") ? this.positionInSight - 1 : this.positionInSight;
  }

  /** The first item in sight and how many of its pixels are above the edge, as "31:120". */
  get top() {
    const first = this.#firstInSight();
    return first && `${first.dataset.position}:${Math.round(-this.#offset(first))}`;
  }

  /** Whether it has moved since it was last opened at a place. */
  get isScrolled() {
    return !this.node.ariaBusy && this.scroller.scrollTop !== this.#placedAt;
  }

  get isAtStart() {
    return !this.#has.earlier && this.scroller.scrollTop < NEAR_END_PIXELS;
  }

  get isAtEnd() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    return !this.#has.later && scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
  }

  close() {
    this.#observer?.disconnect();
    this.#isClosed = true;
  }

  /** `at` is a position, "end", or null for the start. `words` are { q } or { find }, and are marked. A `top` wins over `at`. */
  openAt(at, words = this.#words, top) {
    return this.#inTurn(async () => {
      const [place, pixels = 0] = top?.split(":") ?? [at];
      const isPosition = place !== null && place !== "end" && top !== "0:0";
      let focus = isPosition && this.#holder(place);
      if (!focus || differ(words, this.#words)) {
        this.#words = words;
        focus = await this.#replace(isPosition ? { around: place } : place === "end" ? { end: true } : { start: this.run?.first });
      }
      const selected = top ? this.#holder(at) : focus;
      // Unfolding what lies above would push the place away as its text arrives.
      const isAbove = top && (!focus || Number(at) < Number(focus.dataset.position));
      if (selected && isAbove) this.#select(selected, { silently: true });
      else if (selected) await this.#reveal(selected, at, { scrolls: !top });
      else if (this.scroller) this.#select(null, { silently: true });
      if (!this.scroller || this.#isClosed) return;
      if (!focus) this.scroller.scrollTo(0, place === "end" ? this.scroller.scrollHeight : 0);
      else if (top) this.scroller.scrollTop += this.#offset(focus) + Math.min(Number(pixels) || 0, focus.offsetHeight - 1);
      this.#placedAt = this.scroller.scrollTop;
    });
  }

  /** Marks other words, and keeps the place and the selection. */
  highlight(words) {
    return this.#inTurn(async () => {
      if (!differ(words, this.#words)) return;
      this.#words = words;
      const anchor = this.#firstInSight();
      const offset = anchor && this.#offset(anchor);
      const selected = this.selected?.dataset.position;
      const twin = await this.#replace({ around: anchor?.dataset.position });
      this.#select(this.#holder(selected), { silently: true });
      if (twin) this.scroller.scrollTop += this.#offset(twin) - offset;
    });
  }

  /** After a sync: redraws what has changed near the end, adds what is new, and stays at the end if the reader was there. */
  catchUp() {
    return this.#inTurn(async () => {
      const following = this.scroller && this.isAtEnd;
      const nodes = this.#list.children;
      const unsettled = Number(nodes[Math.max(0, nodes.length - UNSETTLED_ITEMS)]?.dataset.position ?? this.run?.first ?? 0);
      if (!this.#has.later) await this.#append(unsettled);
      for (const nested of this.#nested.values()) {
        if (nested.node.isConnected && !(nested.run?.first < unsettled)) await nested.catchUp();
      }
      while (following && this.#has.later) await this.#extend("later");
      if (following && !this.#isClosed) this.scroller.scrollTo(0, this.scroller.scrollHeight);
    });
  }

  step(by) {
    const isInSight = this.selected && this.selected === this.#inSight();
    this.#select(isInSight ? neighbour(this.#rows(), this.selected, by) : this.#firstInSight(this.#rows()));
    (this.selected?.matches(".work") ? this.selected.querySelector("summary") : this.selected)?.scrollIntoView({ block: "nearest" });
  }

  /** Changes run one after another, so that each sees the list as the last one left it. */
  #inTurn(change) {
    const retry = () => this.#inTurn(change);
    this.#turns = this.#turns.then(change).catch((error) => fill(this.#edges.later, failure(error, retry)));
    return this.#turns;
  }

  async #load(stretch) {
    this.node.setAttribute("aria-busy", "true");
    try {
      const page = await get("/api/transcript", { id: this.id, view: this.view, quick: 1, ...this.#words, ...this.run, ...stretch });
      this.#pattern = page.pattern ? new RegExp(page.pattern, "gi") : null;
      this.#loadPasses(page.items);
      return page;
    } finally {
      this.node.removeAttribute("aria-busy");
    }
  }

  /** Following a failure to its pass can take long, so the items do not wait for it. */
  async #loadPasses(items) {
    const failed = items.filter(({ call }) => call?.state === "failed").map(({ position }) => position);
    const passes = failed.length ? await get("/api/transcript/passes", { id: this.id, at: failed.join() }).catch(() => ({})) : {};
    for (const [position, pass] of Object.entries(passes)) {
      const node = this.#items.get(Number(position))?.node;
      if (node) showPass(node, this.id, pass);
    }
  }

  /** Gives the item that the stretch lies around. */
  async #replace(stretch) {
    const page = await this.#load(stretch);
    this.#items.clear();
    this.#nested.clear();
    this.selected = null;
    fill(this.#list, page.items.map((item) => this.#make(item)));
    this.#setEdges({ earlier: page.hasEarlier, later: page.hasLater });
    return this.#items.get(page.focus)?.node;
  }

  async #extend(end) {
    if (!this.#has[end]) return;
    if (end === "later") return this.#append(Number(this.#list.lastChild.dataset.position) + 1);
    const page = await this.#load({ before: this.#list.firstChild.dataset.position });
    const unseen = page.items.filter(({ position }) => !this.#items.has(position));
    this.#keepingPlace(() => this.#list.prepend(...unseen.map((item) => this.#make(item))));
    this.#setEdges({ earlier: page.hasEarlier, later: this.#drop("lastChild") || this.#has.later });
  }

  async #append(start) {
    const page = await this.#load({ start });
    for (const item of page.items) {
      const old = this.#items.get(item.position);
      if (!old) this.#list.append(this.#make(item));
      else if (differ(old.item, item)) this.#redraw(old.node, item);
    }
    this.#setEdges({ earlier: this.#keepingPlace(() => this.#drop("firstChild")) || this.#has.earlier, later: page.hasLater });
  }

  /** What was unfolded stays so. */
  #redraw(old, item) {
    const node = this.#make(item);
    const run = this.#nested.get(item.position);
    if (run) run.run.last = item.last;
    if (old.querySelector(":scope > details:not(.subagent)[open]")) unfold(node.querySelector(":scope > details:not(.subagent)"));
    const subagents = (root) => root.querySelectorAll(":scope > details.subagent, :scope > .run > div > details.subagent");
    const fresh = subagents(node);
    subagents(old).forEach((subagent, n) => fresh[n]?.replaceWith(subagent));
    old.replaceWith(node);
    const chooser = this.owner ?? this;
    if (old === chooser.selected) chooser.#select(node, { silently: true });
  }

  #make(item) {
    const mark = (root) => this.#pattern && markMatches(root, this.#pattern);
    const nest = (id) => this.#nest(id, id, { view: (this.owner ?? this).view });
    const nestRun = ({ position, last }) => this.#nest(position, this.id, { run: { first: position, last }, owner: this, words: this.#words });
    const node = itemNode(item, { id: this.id, words: this.#words, mark, nest, nestRun });
    mark(node);
    this.#items.set(item.position, { item, node });
    return node;
  }

  #nest(key, id, options) {
    if (!this.#nested.has(key)) this.#nested.set(key, new Transcript(id, options)).get(key).openAt(null);
    return this.#nested.get(key).node;
  }

  /** Whether any had to go. */
  #drop(child) {
    const excess = this.scroller ? this.#list.children.length - MOST_ITEMS : 0;
    for (let n = 0; n < excess; n++) {
      if (this.#list[child].contains(this.selected)) this.selected = null;
      this.#items.delete(Number(this.#list[child].dataset.position));
      this.#list[child].remove();
    }
    return excess > 0;
  }

  #keepingPlace(change) {
    const anchor = this.scroller && this.#firstInSight();
    const offset = anchor && this.#offset(anchor);
    const result = change();
    if (anchor?.isConnected) {
      const shift = this.#offset(anchor) - offset;
      const wasPlaced = this.scroller.scrollTop === this.#placedAt;
      this.scroller.scrollTop += shift;
      if (wasPlaced) this.#placedAt = this.scroller.scrollTop;
    }
    return result;
  }

  #setEdges(has) {
    this.#has = has;
    for (const [end, edge] of Object.entries(this.#edges)) {
      const onclick = () => {
        edge.firstChild.disabled = true;
        this.#inTurn(() => this.#extend(end));
      };
      fill(edge, has[end] && h("button.quiet", { onclick }, `Show ${end}`));
      // Observing anew reports an edge that is still in sight.
      this.#observer?.unobserve(edge);
      if (!this.#isClosed) this.#observer?.observe(edge);
    }
  }

  #rows() {
    return [...this.#list.querySelectorAll(ROWS)];
  }

  /** How far below the scroller's upper edge a node starts. */
  #offset(node) {
    return node.getBoundingClientRect().top - this.scroller.getBoundingClientRect().top;
  }

  #firstInSight(nodes = [...this.#list.children]) {
    const top = this.scroller.getBoundingClientRect().top;
    return nodes.find((node) => node.getBoundingClientRect().bottom > top + 1);
  }

  #inSight() {
    const [item, view] = [this.selected, this.scroller].map((node) => node?.getBoundingClientRect());
    return item?.bottom > view.top && item.top < view.bottom ? this.selected : this.#firstInSight();
  }

  /** A call's row also stands for its result, and a run of work for all that it folds. */
  #holder(at) {
    const place = parseInt(at);
    const holds = ({ position, last = position, call }) => (position <= place && place <= last) || call?.result === place;
    return [...this.#items.values()].find(({ item }) => holds(item))?.node;
  }

  async #reveal(node, at, { scrolls }) {
    const chooser = this.owner ?? this;
    if (chooser.#isClosed) return;
    chooser.#select(node, { silently: true });
    if (node.matches(".work") && !scrolls) return;
    unfold(node.querySelector(":scope > details:not(.subagent)"));
    if (node.matches(".work")) return this.#nested.get(Number(node.dataset.position)).openAt(at);
    if (this.#pattern && !node.querySelector(".diff mark")) unfold(node.querySelector(".details > .raw"));
    if (this.#pattern) node.querySelector(":scope > .message button.rest")?.click();
    if (!scrolls) return;
    chooser.scroller.scrollTop += chooser.#offset(node) - chooser.scroller.clientHeight / 4;
    node.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  #select(node, { silently = false } = {}) {
    if (node === undefined) return;
    this.selected?.classList.remove("selected");
    this.selected = node;
    node?.classList.add("selected");
    if (!silently && !this.#isClosed) this.onSelect(node?.dataset.position);
  }
}
