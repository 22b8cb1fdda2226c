// A session's star, title and tags, each changed in place.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { toast } from "../parts/overlays.js";

export function marking(onChanged) {
  const star = h("button.quiet.star", { "aria-label": "Star", title: "Star (s)", onclick: () => change({ starred: !session.starred }) });
  const heading = h("h1", { ondblclick: rename });
  const renamer = h("button.quiet", { title: "Rename (r)", onclick: rename }, "Rename");
  const chips = h(".chips");
  const tagger = h("button.quiet", { title: "Add a tag (#)", onclick: tag }, "+ Tag");
  const known = h("datalist", { id: "backlore-known-tags" });
  const node = h(".naming", star, heading, renamer);
  let session = null;
  let stopEditing = null;

  /** Gives whether it was taken. */
  async function change(marks) {
    const { name } = session;
    try {
      const changed = await post("/api/session/marks", { id: name, ...marks });
      if (session.name === name) update(Object.assign(session, changed));
      onChanged();
      return true;
    } catch (error) {
      toast(`${error.message} ${error.next ?? ""}`);
      return false;
    }
  }

  /** Puts a field in the place of `hidden`. Enter or leaving it saves, and Escape does not. */
  function edit(hidden, attributes, marksOf) {
    if (!session) return;
    stopEditing?.();
    const before = document.activeElement;
    const input = h("input", { autocomplete: "off", ...attributes, onkeydown, onblur: () => document.hasFocus() && save() });
    let isBusy = false;

    function stop() {
      isBusy = true;
      const hasFocus = document.activeElement === input;
      input.remove();
      hidden.forEach((one) => (one.hidden = false));
      if (hasFocus) before.focus();
      if (stopEditing === stop) stopEditing = null;
    }

    async function save() {
      if (isBusy) return;
      isBusy = true;
      if (input.value === input.defaultValue || (await change(marksOf(input.value.trim())))) stop();
      else isBusy = false;
    }

    function onkeydown(event) {
      if (event.isComposing) return;
      if (event.key === "Enter") save();
      if (event.key === "Escape") stop();
      if (["Enter", "Escape"].includes(event.key)) event.preventDefault();
    }

    stopEditing = stop;
    hidden[0].after(input);
    input.focus();
    input.select();
    hidden.forEach((one) => (one.hidden = true));
  }

  function rename() {
    const field = { "aria-label": "Title", value: session?.title, placeholder: "Leave it empty for the session's own title" };
    edit([heading, renamer], field, (title) => (title ? { title } : { untitle: 1 }));
  }

  function tag() {
    const unused = session?.knownTags?.filter((name) => !session.tags.includes(name)) ?? [];
    fill(known, unused.map((value) => h("option", { value })));
    edit([tagger], { "aria-label": "Tags", placeholder: "tag, another", list: known.id }, (names) => ({ tag: names }));
  }

  function chip(name) {
    const remove = h("button.plain", { "aria-label": `Remove the tag ${name}`, onclick: () => change({ untag: name }) }, "×");
    return h("span.badge", h("a", { href: link("", { tag: name }), title: "Sessions with this tag" }, `#${name}`), remove);
  }

  function update(given) {
    if (given.name !== session?.name) stopEditing?.();
    session = given;
    star.textContent = session.starred ? "★" : "☆";
    star.setAttribute("aria-pressed", String(session.starred));
    if (heading.title !== session.title) heading.textContent = heading.title = session.title;
    document.title = `${session.title} · Backlore`;
    if (chips.dataset.tags !== session.tags.join()) fill(chips, session.tags.map(chip)).dataset.tags = session.tags.join();
  }

  return { title: node, tags: h(".tagging", chips, tagger, known), update, keys: { s: () => session && star.click(), r: rename, "#": tag } };
}
