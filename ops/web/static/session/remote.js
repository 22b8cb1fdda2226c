import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { notice } from "../parts/region.js";

/** Of a remote session only the start and the end are held until it is opened. Fetches the rest, and says how that goes. */
export function fetchingNotice({ name, host }, onFetched) {
  const node = h("");
  async function fetchText() {
    fill(node, notice(`Only the start and the end are held. Fetching the rest from ${host}…`));
    try {
      const { whole } = await post("/api/fetch", { id: name });
      if (whole) onFetched();
      else fill(node, notice(`Only the start and the end could be read from ${host}.`));
    } catch (error) {
      const retry = h("button", { onclick: fetchText }, "Try again");
      fill(node, notice(`Only the start and the end are shown. ${error.message} ${error.next ?? ""}`, retry));
    }
  }
  fetchText();
  return node;
}
