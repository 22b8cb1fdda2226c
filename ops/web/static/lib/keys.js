/** Sends each key that is not typed into a field to the action that `actions()` names for it. */
export function listenForKeys(actions) {
  document.addEventListener("keydown", (event) => {
    if (event.isComposing || event.altKey || document.querySelector("dialog[open]")) return;
    const modified = event.ctrlKey || event.metaKey;
    if (!modified && event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") {
        event.preventDefault();
        event.target.blur();
      }
      return;
    }
    const action = actions()[modified ? `mod+${event.key}` : event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** The node `by` places from `from`, or the first if `from` is not among them. */
export function neighbour(nodes, from, by) {
  const list = [...nodes];
  const place = list.indexOf(from);
  return list[place < 0 ? 0 : place + by];
}

/** Keys that move the focus through the rows in `root`, and to the link that shows more. */
export function rowKeys(root) {
  const move = (by) => () => neighbour(root.querySelectorAll(".row, a.more"), document.activeElement, by)?.focus();
  return { j: move(1), k: move(-1), ArrowDown: move(1), ArrowUp: move(-1) };
}
