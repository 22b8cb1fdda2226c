// Where the reader is in a list: how far it is scrolled, and which row has the focus. Rows are replaced and shift, so
// they are known by a key.

const keyOf = (node) => node.dataset.key ?? node.getAttribute("href");
const keyed = (root) => [...root.querySelectorAll("a[href], [data-key]")];
const topOf = (node) => node.getBoundingClientRect().top;

function scrollerOf(node) {
  while (node && !/auto|scroll/.test(getComputedStyle(node).overflowY)) node = node.parentElement;
  return node;
}

/** Several links may lead to one place, so the key has the link's number among them. */
function named(root, node) {
  const key = node && root.contains(node) && keyOf(node);
  return key ? [key, keyed(root).filter((other) => keyOf(other) === key).indexOf(node)] : null;
}

const find = (root, name) => name && keyed(root).filter((node) => keyOf(node) === name[0])[name[1]];

export function spotIn(root) {
  const scroller = scrollerOf(root);
  const focus = named(root, document.activeElement);
  // At the top, new rows are to be seen.
  if (!scroller?.scrollTop) return { focus };
  const { top, bottom } = scroller.getBoundingClientRect();
  const isInSight = (node) => topOf(node) >= top && topOf(node) < bottom;
  const rows = [...root.querySelectorAll(".row")];
  const anchor = [...rows.filter((row) => row === document.activeElement), ...rows].find(isInSight);
  return { focus, scrollTop: scroller.scrollTop, anchor: named(root, anchor), top: anchor && topOf(anchor) };
}

export function refocus(root, { focus }) {
  find(root, focus)?.focus({ preventScroll: true });
}

/** Puts the row that was in sight where it was, and returns whether it is still there. */
export function realign(root, { anchor, top }) {
  const [row, scroller] = [find(root, anchor), scrollerOf(root)];
  if (row && scroller) scroller.scrollTop += topOf(row) - top;
  return Boolean(row);
}

/** For a list that is about to grow: returns what puts the focus on its first new row. */
export function focusingNewRow(root) {
  const old = new Set([...root.querySelectorAll(".row")].map(keyOf));
  return () => [...root.querySelectorAll(".row")].find((row) => !old.has(keyOf(row)))?.focus({ preventScroll: true });
}

/** Keeps a spot for each step of the history, since the browser restores only the window's own scroll position. */
export function spotsOfHistory(scroller) {
  let step = null;

  function leave() {
    const spot = step && scroller() && spotIn(scroller());
    if (spot?.focus || spot?.scrollTop) sessionStorage.setItem(step, JSON.stringify(spot));
    step = null;
  }

  /** Call it once the step's view is loaded. */
  function arrive() {
    if (!history.state?.step) history.replaceState({ ...history.state, step: `backlore ${Math.random()}` }, "");
    step = history.state.step;
    const [root, spot] = [scroller(), JSON.parse(sessionStorage.getItem(step))];
    sessionStorage.removeItem(step);
    if (!root || !spot) return;
    if (!realign(root, spot)) root.scrollTop = spot.scrollTop ?? 0;
    if (!document.activeElement.matches("input, textarea")) refocus(root, spot);
  }

  addEventListener("pagehide", leave);
  return { leave, arrive };
}
