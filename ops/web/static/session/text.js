import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { failure, region } from "../parts/region.js";

/** The whole text of one event, a piece at a time. A long one opens at the search's hit. */
export function eventText(position, context) {
  const { node, show } = region();
  const read = (more) => get("/api/text", { id: context.id, at: position, ...more });

  async function open(from) {
    const pre = h("pre.text", { tabindex: 0 });
    const foot = h(".text-foot");
    const first = await read(from);
    const skipped = first.offset > 0 && button(`Show the ${counted(first.offset, "character")} before`, () => show(() => open({ offset: 0 })));

    function add({ text, next }) {
      const more = () => read({ offset: next }).then(add, (error) => fill(foot, failure(error, more)));
      fill(foot, skipped, next !== null && button("Show more", more));
      return context.mark(pre.appendChild(h("span", text)));
    }

    const mark = add(first);
    if (mark) requestAnimationFrame(() => bringIntoSight(mark, pre));
    return pre.textContent.trim() || first.next ? [pre, foot] : h("p.hint", "Empty");
  }

  show(() => open(context.words));
  return node;
}

function button(label, act) {
  const node = h("button.quiet", label);
  node.addEventListener("click", act, { once: true });
  return node;
}

function bringIntoSight(mark, pre) {
  pre.scrollTop += mark.getBoundingClientRect().top - pre.getBoundingClientRect().top - pre.clientHeight / 3;
  if (pre.closest(".selected")) mark.scrollIntoView({ block: "nearest" });
}
