import { go, linkWith } from "../lib/route.js";

/** For the click on a link to a position of the open session: keeps the search and the list beside it as they are now. */
export function staying(at) {
  return (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(linkWith({ at }));
  };
}
