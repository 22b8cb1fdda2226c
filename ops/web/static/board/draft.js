// What is typed into a form is kept in the browser until it is written or discarded.

const keyOf = (follows) => `backlore-draft${follows ? `:${follows.id}` : ""}`;

/** `follows` is the entry that it follows up, if any. */
export function draftOf(follows) {
  try {
    return JSON.parse(localStorage.getItem(keyOf(follows)));
  } catch {
    return null;
  }
}

export function keepDraft(follows, fields) {
  try {
    if (fields) localStorage.setItem(keyOf(follows), JSON.stringify(fields));
    else localStorage.removeItem(keyOf(follows));
  } catch {
    // The storage is full, and the form still has the text.
  }
}
