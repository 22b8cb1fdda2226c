// What a region does not keep by itself when it is made anew: its inner boxes' scroll positions, and a focus inside a card.

/** Notes both in `root`, and gives a function that brings them back. A box is known again by its `data-scroll`. */
export function standpointIn(root) {
  const boxes = () => [...root.querySelectorAll("[data-scroll]")];
  const scrolled = new Map(boxes().map((box) => [box.dataset.scroll, box.scrollTop]));
  const focused = root.contains(document.activeElement) ? document.activeElement : null;
  const key = focused?.closest("[data-key]")?.dataset.key;

  return () => {
    for (const box of boxes()) box.scrollTop = scrolled.get(box.dataset.scroll) ?? 0;
    if (!focused || root.contains(document.activeElement)) return;
    // A form that is being written moves into the new card.
    const next = focused.isConnected ? focused : key && root.querySelector(`[data-key="${CSS.escape(key)}"]`);
    next?.focus({ preventScroll: true });
  };
}
