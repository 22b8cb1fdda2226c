// Enough colour to read code by: comments, strings, numbers and the keywords that most languages share.

import { h } from "../lib/dom.js";

const HASH_COMMENTS = /^(py|python3?|sh|bash|zsh|shell|rb|ruby|toml|ya?ml|make|makefile|dockerfile)$/;
const SLASH_COMMENTS = /^(c|cpp|c\+\+|cs|csharp|go|java|kotlin|swift|rs|rust|[jt]sx?|javascript|typescript|json|php)$/;
const KEYWORDS = `async await break case catch class const continue def do done elif else enum except export false False fi
  finally fn for from func function if impl import in interface let match new nil None not null pub raise return self
  static struct switch then this throw true True try type use var while with yield`;
const LITERALS = String.raw`(?<string>"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n]){0,200}')|(?<number>\b\d[\w.]*)`;

const tokens = (comment) =>
  new RegExp(String.raw`(?<comment>${comment})|${LITERALS}|\b(?<keyword>${KEYWORDS.split(/\s+/).join("|")})\b`, "g");
const GRAMMARS = [
  [HASH_COMMENTS, tokens(String.raw`(?<!\S)#.*`)],
  [SLASH_COMMENTS, tokens(String.raw`//.*|/\*[^]*?(?:\*/|$)`)],
  [/^(diff|patch)$/, /^(?<string>\+.*)|^(?<keyword>-.*)|^(?<comment>@@.*)/gm],
];

export function coloured(code, language = "") {
  const [, pattern] = GRAMMARS.find(([names]) => names.test(language.toLowerCase())) ?? [];
  if (!pattern) return code;
  const parts = [];
  let done = 0;
  for (const { 0: text, index, groups } of code.matchAll(pattern)) {
    const kind = Object.keys(groups).find((name) => groups[name]);
    parts.push(code.slice(done, index), h(`span.syntax-${kind}`, text));
    done = index + text.length;
  }
  return [...parts, code.slice(done)];
}
