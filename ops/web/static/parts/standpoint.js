// Where the reader is in a part of the page that is about to be made anew.

/**
 * Notes the focus and the scroll positions in `root`, and gives a function that brings them back.
 * A row is known again by its `data-key` or else its link, and a scrolling box by its `data-scroll`.
 */
export function standpointIn(root) {
  const boxes = () => [...root.querySelectorAll("[data-scroll]")];
  const scrolled = new Map(boxes().map((box) => [box.dataset.scroll, box.scrollTop]));
  const focused = root.contains(document.activeElement) ? document.activeElement : null;
  const row = focused?.closest("[data-key]");
  const top = row?.getBoundingClientRect().top;

  return () => {
    for (const box of boxes()) box.scrollTop = scrolled.get(box.dataset.scroll) ?? 0;
    const twin = row && root.querySelector(`[data-key="${CSS.escape(row.dataset.key)}"]`);
    // Rows that arrive above it must not push it away.
    if (twin) root.closest(".page")?.scrollBy(0, twin.getBoundingClientRect().top - top);
    if (focused) (focused.isConnected ? focused : (twin ?? successor(root, focused)))?.focus({ preventScroll: true });
  };
}

/** After "Show more", that is the first of the new rows. */
function successor(root, gone) {
  const { more, shown } = gone.dataset;
  if (more) return root.querySelectorAll(`[data-rows="${more}"] .row`)[shown];
  return [...root.querySelectorAll("a")].find((link) => link.href === gone.href);
}
