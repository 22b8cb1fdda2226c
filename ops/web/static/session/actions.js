// Resume, hand off and export.

import { get, post, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, link } from "../lib/route.js";
import { copy, dialog, toast } from "../parts/overlays.js";
import { prose } from "../parts/prose.js";
import { failure, loaded } from "../parts/region.js";

const FORMATS = [["markdown", "Markdown"], ["html", "HTML"], ["json", "JSON"]];

export function copyResume({ resume, agent }) {
  if (resume) copy(resume, h("code", resume));
  else toast(`No command resumes this ${agent} session. Hand it off instead.`);
}

export function showHandoff({ name }) {
  const trouble = h("");
  async function share() {
    try {
      const entry = await post("/api/handoff", { id: name });
      go(link("board", { entry: entry.id }));
    } catch (error) {
      fill(trouble, failure(error));
    }
  }
  const brief = loaded(".brief", async (signal) => {
    const { markdown, tree } = await get("/api/handoff", { id: name }, signal);
    const buttons = [
      h("button", { onclick: () => copy(markdown) }, "Copy as Markdown"),
      h("button.primary", { onclick: share }, "Put on the board"),
    ];
    return [h(".body", prose(tree, { session: name })), trouble, h("footer", buttons)];
  });
  dialog("Hand off", brief);
}

export function showExport({ name }) {
  const option = (label) => h("label.check", h("input", { type: "checkbox", checked: true, onchange: update }), label);
  const [output, mask] = [option("Include tool output"), option("Mask likely secrets")];
  const links = h("footer");
  function update() {
    const chosen = { id: name, output: output.control.checked, mask: mask.control.checked };
    fill(links, FORMATS.map(([format, label]) => h("a.button", { href: url("/api/export", { ...chosen, format }), download: true }, label)));
  }
  update();
  dialog("Export", h(".body", output, mask), links);
}
