"""This module splits a command line into the programs that it runs. It is forgiving, and never runs anything."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from ...schemas import paths
from ...schemas.patterns import regex

_LONGEST, _MOST_STEPS = 16 << 10, 40
_HERE_DOCUMENT = regex(r"""<<-?[ ]*(['"]?)(\w{1,40}+)\1([^\n]*+)\n(?:.*?\n)??[\t ]*\2(?=\n|\)|$)""", re.DOTALL)
_TOKEN = regex(
    r"""(?P<comment>\#[^\n]*)
      | (?P<redirection>(?:\d|&)?[<>]{1,3}(?:&[\d-]|[ ]*(?:"[^"]*"|'[^']*'|[^\s;&|()<>]*)))
      | (?P<operator>&&|\|\||\|&?|[;&\n()])
      | (?P<word>(?:\\.|"(?:\\.|[^"\\])*+"|'[^']*+'|\$\((?:[^()]|\([^()]*+\))*+\)|[^\s;&|()<>])++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = regex(r""""((?:\\.|[^"\\])*+)"|'([^']*+)'""", re.DOTALL)
_WRITES_A_FILE = regex(r"[1&]?>+ *(?!&|/dev/|\$null|nul\b)[^ >]")
_ASSIGNMENT = regex(r"\w+=")
_KEYWORDS = frozenset({"do", "done", "then", "else", "elif", "fi", "if", "while", "until", "esac", "!", "{", "}"})
_SHELL = regex(r"(?:.*/)?(?:ba|z|da)?sh")


class Step(NamedTuple):
    """A step is one program of a command line, with the pipe behind it."""

    # As it was typed, without its redirections and its pipe.
    text: str
    # Without quotes, and without the variables that are set before it.
    words: tuple[str, ...]
    # The programs that its output goes through.
    filters: tuple[str, ...] = ()
    # Where a `cd` before it led, from where the line started.
    folder: str = "."
    writes_a_file: bool = False
    # The line's exit status says nothing of it, because of a pipe or of another step.
    is_unseen: bool = False
    # The pipe as it was typed, or the "&" that sent it to the background.
    pipe: str = ""
    # What it reads: a file's name, or a hash of a here-document.
    input: str = ""


@lru_cache(512)
def steps_of(command: str) -> tuple[Step, ...]:
    """Return a command line's steps, without its changes of folder."""
    line = command[:_LONGEST].replace("\r\n", "\n").replace("\\\n", " ")
    steps: list[Step] = []
    folder, before, seen = ".", "", 0
    for step, after in _programs(_HERE_DOCUMENT.sub(_named_by_hash, line) if "<<" in line else line):
        if before.startswith("|") and before != "||" and steps:
            last = steps[-1]
            writes = last.writes_a_file or step.writes_a_file
            steps[-1] = last._replace(
                filters=(*last.filters, step.words[0]),
                writes_a_file=writes,
                is_unseen=True,
                pipe=f"{last.pipe} | {step.text}",
            )
        elif step.words[0].lower() in ("cd", "pushd", "set-location", "push-location"):
            folder = paths.located(paths.normalize(step.words[-1].replace("\\", "/")), folder)
        else:
            if before != "&&":
                steps[seen:] = [earlier._replace(is_unseen=True) for earlier in steps[seen:]]
                seen = len(steps)
            is_script = len(step.words) == 3 and step.words[1] in ("-c", "-lc") and _SHELL.fullmatch(step.words[0])
            inner = (
                steps_of(step.words[2]) if is_script else (step._replace(is_unseen=step.is_unseen or before == "||"),)
            )
            steps += (one._replace(folder=paths.located(one.folder, folder)) for one in inner)
        before = after
    return tuple(steps[:_MOST_STEPS])


def _named_by_hash(document: re.Match[str]) -> str:
    return f"<<{crc32(document[0].encode(errors='replace')):x}{document[3]}"


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", word) if '"' in word or "'" in word else word


def _programs(line: str) -> Iterator[tuple[Step, str]]:
    """Yield each program with the operator that follows it."""
    typed: list[str] = []
    writes, source = False, ""
    for token in _TOKEN.finditer(line + "\n"):
        text = token[0]
        if token.lastgroup == "word" and (typed or text not in _KEYWORDS):
            typed.append(text)
        elif token.lastgroup == "redirection":
            writes, source = writes or bool(_WRITES_A_FILE.match(text)), text if text[0] == "<" else source
        elif token.lastgroup == "operator" and text not in "()":
            start = next((n for n, word in enumerate(typed) if not _ASSIGNMENT.match(word)), len(typed))
            if words := tuple(_unquoted(word) for word in typed[start:]):
                pipe = " &" if text == "&" else ""
                yield Step(" ".join(typed), words, (), ".", writes, bool(pipe), pipe, source), text
            typed, writes, source = [], False, ""
