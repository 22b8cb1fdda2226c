"""Codex has no tool for skills. Its client injects one that a person names, and its model reads any other's file."""

import re
from collections.abc import Iterator

from ....engine.model.shell import Step, steps_of
from ....schemas import paths
from ....schemas.facts import State, Strength
from ...recording.recorder import Recorder
from .state import CodexState

READ_EVIDENCE = "session-catalog-complete-read"
_CATALOGUED = 256
_ENTRY = re.compile(r"^- ([^\s:]+(?::[^\s:]+)*): .*\(file: (.+)\)\s*$", re.MULTILINE)
# The catalog may abbreviate its folders.
_ROOT = re.compile(r"^- `(\w+)` = `(.+)`\s*$", re.MULTILINE)
# A SKILL.md that is neither catalogued nor in such a place is being worked on, not followed.
_INSTALLED = re.compile(r"(?:^|/)\.(?:agents|codex)/(?:skills|plugins)/(?:.+/)?([^/]+)/SKILL\.md$")
_PRINTERS = frozenset({"cat", "bat", "nl", "head", "less", "more", "type", "get-content", "gc"})
_PICKERS = frozenset({"grep", "rg", "tail", "wc"})
_FROM_THE_TOP = re.compile(r"1,(?:\d+|\$)p")


class CodexSkills:
    def __init__(self, out: Recorder, state: CodexState) -> None:
        self._out, self._state = out, state

    def read_catalog(self, text: str) -> None:
        catalog = text.partition("<skills_instructions>")[2].partition("</skills_instructions>")[0]
        roots = dict(_ROOT.findall(catalog))
        for name, path in _ENTRY.findall(catalog):
            self._out.catalog_skill(name, path)
            if len(self._state.skills_by_path) < _CATALOGUED:
                root, slash, rest = path.partition("/")
                self._state.skills_by_path[paths.normalize(roots.get(root, root) + slash + rest)] = name

    def note_injection(self, name: str) -> None:
        self._load(name, Strength.CONFIRMED, "structured-skill-injection")

    def note_command(self, command: str | None, output: object, state: int) -> None:
        """Record the skills whose file a command has printed, or could not find. Its result has just been recorded."""
        if not command or "SKILL.md" not in command or state == State.CANCELLED:
            return
        steps = steps_of(command)
        for typed, name in (found for step in steps for found in self._printed_by(step)):
            if (state == State.FAILED and len(steps) == 1) or f"{typed}: No such file" in str(output):
                self._out.calls.failed_skill(name)
            # The model often reads the file that it has just been given.
            elif self._state.last_skill != (self._out.turn_position, name):
                self._load(name, Strength.INFERRED, READ_EVIDENCE)

    def _load(self, name: str, strength: int, evidence: str) -> None:
        self._state.last_skill = self._out.turn_position, name
        self._out.calls.skill(name, strength, evidence)

    def _printed_by(self, step: Step) -> Iterator[tuple[str, str]]:
        """Yield each skill's file, as it was typed, and its name. A read of the rest of a long file is no new use."""
        program, *arguments = step.words
        program = paths.last_segment(program).lower()
        is_from_the_top = program in _PRINTERS or (program == "sed" and any(map(_FROM_THE_TOP.fullmatch, arguments)))
        if is_from_the_top and not step.writes_a_file and _PICKERS.isdisjoint(step.filters):
            for typed in (word for word in arguments if word.endswith("SKILL.md")):
                path = paths.located(paths.located(paths.normalize(typed), step.folder), self._out.facts.cwd)
                if name := self._name_of(path):
                    yield typed, name

    def _name_of(self, path: str) -> str | None:
        catalog = self._state.skills_by_path
        if path in catalog or not (installed := _INSTALLED.search(path)):
            return catalog.get(path)
        # A plugin's folder changes with its version.
        end = f"/{installed[1]}/SKILL.md"
        return next((name for known, name in catalog.items() if known.endswith(end)), installed[1][:200])
