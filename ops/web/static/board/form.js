import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { offered } from "../parts/controls.js";
import { toast } from "../parts/overlays.js";
import { failure } from "../parts/region.js";

export const KINDS = [["decision", "Decision"], ["handoff", "Hand-off"], ["task", "Task"], ["note", "Note"]];

export function entryForm(onWritten) {
  const labelled = (label, control) => h("label", h("span", label), control);
  const option = ([value, label]) => h("option", { value, selected: value === "note" }, label);
  const trouble = h("");
  const button = h("button.primary", "Add to the board");
  const node = h(
    "form.card.entry-form",
    { onsubmit: submit, onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && node.requestSubmit() },
    h(".pair", labelled("Kind", h("select", { name: "kind" }, KINDS.map(option))), labelled("Project", h("select", { name: "cwd" }))),
    labelled("Title", h("input", { name: "title", maxlength: 200, autocomplete: "off" })),
    labelled("Body", h("textarea", { name: "body", rows: 6, placeholder: "Markdown" })),
    h(
      ".pair",
      labelled("Tags", h("input", { name: "tags", placeholder: "db, api" })),
      labelled("Author", h("input", { name: "agent", value: "user", maxlength: 60 })),
    ),
    labelled("References", h("input", { name: "refs", placeholder: "Sessions, paths or URLs, with commas" })),
    trouble,
    button,
  );
  const { title, body, tags, refs, cwd, kind } = node.elements;

  async function submit(event) {
    event.preventDefault();
    if (button.disabled) return;
    if (!title.value.trim() && !body.value.trim()) return void fill(trouble, failure(new Error("An entry needs a title or a body.")));
    button.disabled = true;
    try {
      const { entry, warnings = [] } = await post("/agent-context/api/shared", {}, Object.fromEntries(new FormData(node)));
      for (const control of [title, body, tags, refs]) control.value = "";
      fill(trouble);
      toast(["Added.", ...warnings].join(" "));
      onWritten(entry);
    } catch (error) {
      fill(trouble, failure(error));
    }
    button.disabled = false;
  }

  async function chooseProject(path) {
    const projects = [["", "All projects"], ...(await offered("project"))];
    if (!projects.some(([known]) => known === path)) projects.push([path, path]);
    fill(cwd, projects.map(option)).value = path;
  }

  /** The board is never edited: a later entry that names an earlier one changes it, or closes a hand-off. */
  function followUp(entry) {
    refs.value = entry.id;
    kind.value = entry.kind === "decision" ? "decision" : "note";
    title.value = `Re: ${entry.title}`.slice(0, title.maxLength);
    chooseProject(entry.cwd ?? "");
    body.focus();
  }

  return { node, followUp, focus: () => title.focus(), update: ({ project }) => chooseProject(project ?? cwd.value) };
}
