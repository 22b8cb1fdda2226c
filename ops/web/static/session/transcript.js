// A window onto a session: pages of items are added at either end as they come into sight, and dropped at the other.

import { get } from "../lib/api.js";
import { fill, h, unfold } from "../lib/dom.js";
import { neighbour } from "../lib/keys.js";
import { markMatches } from "../parts/marks.js";
import { failure } from "../parts/region.js";
import { itemNode } from "./items.js";

const MOST_ITEMS = 900;
// How far back new lines may change what is shown: a call gets its result, a turn is undone.
const UNSETTLED_ITEMS = 40;
const NEAR_END_PIXELS = 80;

export class Transcript {
  #items = new Map();
  #nested = new Map();
  #list = h(".items");
  #edges = { earlier: h(".edge"), later: h(".edge") };
  #has = { earlier: false, later: false };
  #work = Promise.resolve();
  #pattern = null;
  #words;
  #observer;
  selected = null;
  node = h(".transcript", this.#edges.earlier, this.#list, this.#edges.later);

  /** Without a `scroller` it is a sub-agent's, inside another, and loads more only when asked. */
  constructor(id, { scroller, onSelect } = {}) {
    Object.assign(this, { id, scroller, onSelect });
    if (!scroller) return;
    const onSight = (entries) => entries.forEach((entry) => entry.isIntersecting && entry.target.querySelector(":scope > button")?.click());
    this.#observer = new IntersectionObserver(onSight, { root: scroller, rootMargin: "600px" });
    this.#list.addEventListener("click", (event) => {
      if (!event.target.closest("a")) this.#select([...this.#list.children].find((node) => node.contains(event.target)));
    });
  }

  get selectedPosition() {
    return this.selected?.dataset.position;
  }

  /** Of the selected item if it is in sight, else of the first that is. */
  get positionInSight() {
    const [item, view] = [this.selected, this.scroller].map((node) => node?.getBoundingClientRect());
    return (item?.bottom > view.top && item.top < view.bottom ? this.selected : this.#firstInSight())?.dataset.position;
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
    this.onSelect = null;
  }

  /** `at` is a position, "end", or null for the start. `words` are marked wherever they occur. */
  openAt(at, words = this.#words) {
    return this.#inTurn(async () => {
      const isPosition = at !== null && at !== "end";
      let focus = isPosition && this.#holder(at);
      if (!focus || words !== this.#words) {
        this.#words = words;
        focus = await this.#replace(isPosition ? { around: at } : { end: at && true });
      }
      if (focus) return this.#reveal(focus);
      this.#select(null);
      return this.scroller?.scrollTo(0, at ? this.scroller.scrollHeight : 0);
    });
  }

  /** Marks other words, and stays in place. */
  highlight(words) {
    return this.#inTurn(async () => {
      this.#words = words;
      const anchor = this.#firstInSight();
      const top = anchor?.getBoundingClientRect().top;
      const twin = await this.#replace({ around: anchor?.dataset.position });
      if (twin) this.scroller.scrollTop += twin.getBoundingClientRect().top - top;
    });
  }

  /** After a sync: redraws what has changed near the end, adds what is new, and stays at the end if the reader was there. */
  catchUp() {
    return this.#inTurn(async () => {
      const following = this.scroller && this.isAtEnd;
      for (const nested of this.#nested.values()) if (nested.node.isConnected) await nested.catchUp();
      if (this.#has.later) return;
      const nodes = this.#list.children;
      await this.#append(nodes[Math.max(0, nodes.length - UNSETTLED_ITEMS)]?.dataset.position ?? 0);
      while (following && this.#has.later) await this.#extend("later");
      if (following) this.scroller.scrollTo(0, this.scroller.scrollHeight);
    });
  }

  step(by) {
    const isInSight = this.selected && this.selectedPosition === this.positionInSight;
    this.#select(isInSight ? neighbour(this.#list.children, this.selected, by) : this.#firstInSight());
    this.selected?.scrollIntoView({ block: "nearest" });
  }

  /** Changes run one after another, so that each sees the list as the last one left it. */
  #inTurn(change) {
    const retry = () => this.#inTurn(change);
    this.#work = this.#work.then(change).catch((error) => fill(this.#edges.later, failure(error, retry)));
    return this.#work;
  }

  async #load(stretch) {
    this.node.setAttribute("aria-busy", "true");
    try {
      const page = await get("/api/transcript", { id: this.id, q: this.#words, ...stretch });
      this.#pattern = page.pattern && new RegExp(page.pattern, "gi");
      return page;
    } finally {
      this.node.removeAttribute("aria-busy");
    }
  }

  /** Gives the item that the stretch lies around. */
  async #replace(stretch) {
    const page = await this.#load(stretch);
    this.#items.clear();
    this.selected = null;
    fill(this.#list, page.items.map((item) => this.#make(item)));
    this.#setEdges({ earlier: page.hasEarlier, later: page.hasLater });
    return this.#items.get(page.focus)?.node;
  }

  async #extend(end) {
    if (!this.#has[end]) return;
    if (end === "later") return this.#append(Number(this.#list.lastChild.dataset.position) + 1);
    const page = await this.#load({ before: this.#list.firstChild.dataset.position });
    this.#keepingPlace(() => this.#list.prepend(...page.items.map((item) => this.#make(item))));
    this.#setEdges({ earlier: page.hasEarlier, later: this.#drop("lastChild") || this.#has.later });
  }

  async #append(start) {
    const page = await this.#load({ start });
    for (const item of page.items) {
      const old = this.#items.get(item.position);
      if (!old) this.#list.append(this.#make(item));
      else if (JSON.stringify(old.item) !== JSON.stringify(item)) this.#redraw(old.node, item);
    }
    this.#setEdges({ earlier: this.#keepingPlace(() => this.#drop("firstChild")) || this.#has.earlier, later: page.hasLater });
  }

  #redraw(old, item) {
    const node = this.#make(item);
    if (item.call && old.querySelector("details").open) unfold(node.querySelector("details"));
    const subagents = node.querySelectorAll(":scope > details.subagent");
    old.querySelectorAll(":scope > details.subagent").forEach((subagent, n) => subagents[n]?.replaceWith(subagent));
    old.replaceWith(node);
    if (old === this.selected) this.#select(node, { silently: true });
  }

  #make(item) {
    const mark = (root) => this.#pattern && markMatches(root, this.#pattern);
    const nest = (id) => this.#nested.set(id, new Transcript(id)).get(id);
    const node = itemNode(item, { id: this.id, words: this.#words, mark, nest, nested: !this.scroller });
    mark(node);
    this.#items.set(item.position, { item, node });
    return node;
  }

  /** Whether any had to go. */
  #drop(child) {
    const excess = this.scroller ? this.#list.children.length - MOST_ITEMS : 0;
    for (let n = 0; n < excess; n++) {
      if (this.#list[child] === this.selected) this.selected = null;
      this.#items.delete(Number(this.#list[child].dataset.position));
      this.#list[child].remove();
    }
    return excess > 0;
  }

  #keepingPlace(change) {
    const anchor = this.#firstInSight();
    const top = anchor?.getBoundingClientRect().top;
    const result = change();
    if (anchor?.isConnected) this.scroller.scrollTop += anchor.getBoundingClientRect().top - top;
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
      this.#observer?.observe(edge);
    }
  }

  #firstInSight() {
    const top = this.scroller?.getBoundingClientRect().top;
    return [...this.#list.children].find((node) => node.getBoundingClientRect().bottom > top);
  }

  /** A call's row also stands for its result. */
  #holder(at) {
    return [...this.#items.values()].find(({ item }) => item.position === Number(at) || item.call?.result === Number(at))?.node;
  }

  #reveal(node) {
    this.#select(node, { silently: true });
    unfold(node.querySelector(":scope > details:not(.subagent)"));
    if (this.#pattern && !node.querySelector(".diff mark")) unfold(node.querySelector(".raw"));
    if (this.#pattern) node.querySelector(":scope > .message button.rest")?.click();
    this.scroller.scrollTop += node.getBoundingClientRect().top - this.scroller.getBoundingClientRect().top - this.scroller.clientHeight / 4;
    node.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  #select(node, { silently = false } = {}) {
    if (node === undefined) return;
    this.selected?.classList.remove("selected");
    this.selected = node;
    node?.classList.add("selected");
    if (!silently) this.onSelect?.(this.selectedPosition);
  }
}
