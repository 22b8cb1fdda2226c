// The only way that nodes are made. Strings become text nodes, so nothing from a log is ever parsed as markup.

/** `h("a.row.current", { href, onclick }, "text", nodes)`. Attributes are optional; empty children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value || null);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name === "class") classes.push(...(value ? value.split(" ") : []));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) node.classList.add(...classes);
  return fill(node, rest);
}

export function fill(node, ...children) {
  node.replaceChildren(...present(children));
  return node;
}

function present(children) {
  return children.flat(Infinity).filter(Boolean);
}

/** A <details> whose content is made when it is first opened. */
export function fold(selector, summary, content, { open = false } = {}) {
  const node = h(`details${selector}`, { open }, h("summary", summary));
  const make = () => node.append(content());
  if (open) make();
  else node.addEventListener("toggle", make, { once: true });
  return node;
}

/** Opens a fold with its content there at once; the browser's own event would come later. */
export function unfold(node) {
  node?.setAttribute("open", "");
  node?.dispatchEvent(new Event("toggle"));
}
