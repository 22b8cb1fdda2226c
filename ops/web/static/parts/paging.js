// Lists that come a page at a time. A parameter of the URL says how many rows are shown.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { go, linkWith } from "../lib/route.js";

const LARGEST_PAGE = 200;
const nextPage = (shown) => Math.min(2 * shown, LARGEST_PAGE);

/** Calls `ask({ limit, offset })` until the list `key` has `wanted` rows, and gives the first reply with all of them. */
export async function paged(ask, key, first, wanted) {
  const reply = await ask({ limit: first });
  const rows = [...reply[key]];
  while (rows.length < Math.min(wanted, reply.total)) {
    const { [key]: more } = await ask({ limit: nextPage(rows.length), offset: rows.length });
    if (!more.length) break;
    rows.push(...more);
  }
  return { ...reply, [key]: rows };
}

/** The link below a list that leaves rows out. `name` is the list's parameter. */
export function moreRows(name, shown, total, step = nextPage(shown)) {
  if (shown >= total) return null;
  const href = () => linkWith({ [name]: shown + step });
  const onclick = (event) => {
    event.preventDefault();
    event.currentTarget.focus({ preventScroll: true });
    go(href(), { replace: true });
  };
  return h("a.more", { href: href(), onclick, "data-key": `more ${name}` }, `Show more (${number(total - shown)} left)`);
}
