import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { failure, loaded } from "../parts/region.js";

const TERMINAL_CODES = /\x1b\[[0-9;?]*[ -/]*[@-~]/g;

/** The whole text of one event, a piece at a time. If it holds a search's hit, it is read as far as that. */
export function eventText(position, context) {
  const pre = h("pre.text", { tabindex: 0 });
  const more = h("button.quiet", { onclick: () => read().catch((error) => more.replaceWith(failure(error))) }, "Show more");
  let offset = 0;

  async function read() {
    const piece = await get("/api/text", { id: context.id, at: position, offset });
    offset = piece.next;
    more.hidden = offset === null;
    return context.mark(pre.appendChild(h("span", piece.text.replace(TERMINAL_CODES, ""))));
  }

  return loaded("", async () => {
    const mark = await read();
    if (mark) requestAnimationFrame(() => bringIntoSight(mark, pre));
    return pre.textContent.trim() || offset ? [pre, more] : h("p.hint", "Empty");
  });
}

function bringIntoSight(mark, pre) {
  pre.scrollTop += mark.getBoundingClientRect().top - pre.getBoundingClientRect().top - pre.clientHeight / 3;
  if (pre.closest(".selected")) mark.scrollIntoView({ block: "nearest" });
}
