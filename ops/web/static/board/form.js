import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { WITHOUT_PROJECT } from "../lib/filters.js";
import { number } from "../lib/format.js";
import { offered } from "../parts/controls.js";
import { toast } from "../parts/overlays.js";
import { failure } from "../parts/region.js";
import { draftOf, keepDraft } from "./draft.js";

export const KINDS = [["decision", "Decision"], ["handoff", "Hand-off"], ["task", "Task"], ["note", "Note"]];
const TITLE_CHARACTERS = 200;
const BODY_CHARACTERS = 20_000;
const AUTHOR = "user";

const labelled = (label, control) => h("label", h("span", label), control);
const option = ([value, label]) => h("option", { value }, label);
const titleAfter = (start, { title }) => [...`${start}: ${title}`].slice(0, TITLE_CHARACTERS).join("");

/** The board is never edited: a later entry that names an earlier one changes it, or closes a hand-off. */
async function write(fields, follows, staysOpen) {
  const { entry } = await post("/api/board", { follows: follows?.id, open: staysOpen ? 1 : null }, { cwd: follows?.cwd, ...fields });
  return entry;
}

/** Closes a hand-off that is open, or reopens one that is closed. */
export function toggleHandoff(entry) {
  return write({ title: titleAfter(entry.open ? "Closed" : "Reopened", entry), agent: AUTHOR }, entry, !entry.open);
}

export function entryForm(onWritten) {
  const project = h("select", { name: "cwd" }, option(["", "All projects"]));
  const more = h(
    ".pair",
    labelled("Project", project),
    labelled("Tags", h("input", { name: "tags", placeholder: "db, api" })),
    labelled("References", h("input", { name: "refs", placeholder: "Sessions, paths or URLs, with commas" })),
  );
  const node = draftedForm({ more, blank: { title: "", body: "", tags: "", refs: "" }, onWritten });

  /** A draft keeps its own project. */
  async function update(params) {
    const projects = [["", "All projects"], ...(await offered("project")).filter(([path]) => path !== WITHOUT_PROJECT)];
    const path = draftOf()?.cwd ?? (params.project === WITHOUT_PROJECT ? "" : params.project) ?? project.value;
    if (!projects.some(([known]) => known === path)) projects.push([path, path]);
    fill(project, projects.map(option)).value = path;
  }

  node.classList.add("card");
  return { node, update, focus: () => node.elements.title.focus() };
}

/** It is a form of its own, so that an abandoned follow-up leaves no trace in any other entry. */
export function followUpForm(follows, { onWritten, onDiscard }) {
  const more = follows.open && h("label.check", h("input", { type: "checkbox", name: "closes" }), "Close the hand-off");
  const blank = { title: titleAfter("Re", follows), body: "", kind: follows.kind === "decision" ? "decision" : "note", closes: true };
  return draftedForm({ more, blank, follows, onWritten, onDiscard });
}

/** `blank` has the values that an entry starts with. Other fields keep theirs from one entry to the next. */
function draftedForm({ more, blank, follows, onWritten, onDiscard }) {
  const [length, trouble] = [h("p.hint", { "aria-live": "polite" }), h("")];
  // The second click of a double click may come after the reply, and would find the form empty.
  const add = h("button.primary", { onclick: (event) => event.detail > 1 && event.preventDefault() }, follows ? "Add the follow-up" : "Add to the board");
  const discard = h("button", { type: "button", onclick: () => (clear(), onDiscard?.()) }, follows ? "Cancel" : "Discard");
  const node = h(
    "form.entry-form",
    { onsubmit: submit, oninput: changed, onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && node.requestSubmit() },
    labelled("Title", h("input", { name: "title", autocomplete: "off" })),
    labelled("Body", h("textarea", { name: "body", rows: follows ? 4 : 6, placeholder: "Markdown" })),
    length,
    h(".pair", labelled("Kind", h("select", { name: "kind" }, KINDS.map(option))), labelled("Author", h("input", { name: "agent" }))),
    more,
    trouble,
    h(".buttons", add, discard),
  );
  const controls = [...node.elements].filter(({ name }) => name);
  const property = (control) => (control.type === "checkbox" ? "checked" : "value");
  const fields = () => Object.fromEntries(controls.map((control) => [control.name, control[property(control)]]));
  const isBlank = () => Object.entries(fields()).every(([name, value]) => value === (blank[name] ?? value));

  function show(values) {
    for (const control of controls) if (control.name in values) control[property(control)] = values[control.name];
    const characters = [...node.elements.body.value].length;
    length.classList.toggle("bad", characters > BODY_CHARACTERS);
    fill(length, characters > 0.9 * BODY_CHARACTERS && `${number(characters)} of ${number(BODY_CHARACTERS)} characters`);
    discard.hidden = !follows && isBlank();
  }

  function changed() {
    keepDraft(follows, isBlank() ? null : fields());
    show({});
  }

  function clear() {
    show(blank);
    keepDraft(follows, null);
    fill(trouble);
  }

  async function submit(event) {
    event.preventDefault();
    if (add.disabled) return;
    const { closes, ...entry } = fields();
    if (!entry.title.trim() && !entry.body.trim()) return void fill(trouble, failure(new Error("An entry needs a title or a body.")));
    add.disabled = true;
    try {
      const written = await write(entry, follows, closes === false);
      clear();
      toast("Added.");
      onWritten(written);
    } catch (error) {
      fill(trouble, failure(error));
    }
    add.disabled = false;
  }

  show({ kind: "note", agent: AUTHOR, ...blank, ...draftOf(follows) });
  return node;
}
