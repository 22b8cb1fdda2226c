// Resume, continue, hand off and export.

import { get, post, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { copy, dialog, toast } from "../parts/overlays.js";
import { prose } from "../parts/prose.js";
import { failure, loaded, withCode } from "../parts/region.js";

const FORMATS = [["markdown", "Markdown"], ["html", "HTML"], ["json", "JSON"]];

function command(text) {
  return h(".command", h("pre", text), h("button", { onclick: () => copy(text) }, "Copy"));
}

export function copyResume({ resume, restore, resumeNotes, agent }) {
  if (!resume) return toast(`No command resumes this ${agent} session. Hand it off instead.`);
  const notes = resumeNotes.map((note) => h("p", withCode(note)));
  if (!restore) return copy(resume, h("code", resume), notes);
  return dialog("Resume", h(".body.commands", h("p", "Its log is gone. Restore it first:"), command(restore), h("p", "Then resume it:"), command(resume), notes));
}

export function showContinue({ name, cwd, continuesIn }) {
  const about = "This writes a new session into the agent's own folder, with this conversation and what the tools did. Likely secrets are masked, and no file is overwritten.";
  const body = h(".body.commands", h("p", about));
  const buttons = Object.entries(continuesIn).map(([agent, label]) => h("button", { onclick: () => write(agent, label) }, `Continue in ${label}`));
  const choices = h("footer", buttons);

  async function write(agent, label) {
    buttons.forEach((button) => (button.disabled = true));
    try {
      const done = await post("/api/session/continue", { id: name, agent });
      const moved = done.cwd !== cwd && "Its own folder is not on this machine, so it starts in the server's. ";
      const cut = done.leftOutTurns > 0 && `A hand-off stands in for ${counted(done.leftOutTurns, "earlier turn")}. `;
      fill(body, h("p", `Run this to continue in ${label}:`), command(done.command), h("p.hint", moved, cut, "Wrote ", h("code", done.file)));
      choices.remove();
      body.querySelector("button").focus();
    } catch (error) {
      fill(body, h("p", about), failure(error));
      buttons.forEach((button) => (button.disabled = false));
    }
  }

  dialog("Continue in…", body, choices);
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
