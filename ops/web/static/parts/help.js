import { h } from "../lib/dom.js";
import { dialog } from "./overlays.js";

const KEYS = {
  Everywhere: [
    [["Ctrl K"], "Search"],
    [["1", "2", "3"], "Home, Board, Insights"],
    [["j", "k"], "Next and previous row"],
    [["Esc"], "Leave a field"],
    [["?"], "This list"],
  ],
  "In a session": [
    [["J", "K"], "Next and previous prompt"],
    [["t"], "List the prompts"],
    [["f"], "Next failed call"],
    [["p"], "The run that passed"],
    [["o"], "Fold or unfold"],
    [["g", "G"], "Start and end"],
    [["[", "]"], "Previous and next in the side list"],
    [["/"], "Find in this session"],
    [["c"], "Copy the resume command"],
  ],
  "On the board": [
    [["n"], "Write an entry"],
    [["/"], "Search the board"],
  ],
  "In a search": [
    [["Enter", "↓"], "Go to the first hit"],
    [['"a b"'], "This exact phrase"],
    [["-word"], "Without this word"],
  ],
};

export function showHelp() {
  const line = ([keys, meaning]) => [h("dt", keys.map((key) => h("kbd", key))), h("dd", meaning)];
  const sections = Object.entries(KEYS).map(([title, lines]) => h("section", h("h3.label", title), h("dl", lines.map(line))));
  dialog("Keys", h(".help", sections));
}
