"""This module tells whether a later command asks again what a failed one asked, or is a corrected form of it."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Literal

from ...schemas import paths
from ...schemas.patterns import regex
from .failures import fault_of, jobs_of
from .toolbox import CHECKS, WEAKENING, Job

# The very check, one that includes it, the step that ends an interrupted one, or another way to do the same.
Relation = Literal["same", "wider", "finished", "corrected"]
_PURPOSES_OF_A_FAULT = {"test": ("test",), "lint": ("lint",), "code": CHECKS}
_NAME = regex(r"[\w./:@*+-]+")
_TEST_NAME = regex(r"\btest\w+")
_COMPILED = ("go", "rust")


@lru_cache(4096)
def recalled_jobs(command: str | None) -> tuple[Job, ...]:
    """Return what `jobs_of` does, from a larger cache than a sync can afford: failures share their later lines."""
    return tuple(jobs_of(command))


class FailedCommand:
    """A failed command knows which of its steps may be at fault."""

    def __init__(self, command: str, line: str | None, gists: str | None) -> None:
        self.jobs, self.line, self._gists = recalled_jobs(command), line or "", gists or ""
        self.fault = fault_of(line, gists)
        self._named = {name.rstrip(".:") for name in _NAME.findall(self.line)}

    @cached_property
    def suspects(self) -> list[Job]:
        """These are the steps that must be seen to pass. Of a chain that is no check, the last stands for all."""
        work = [job for job in self.jobs if job.is_work] or list(self.jobs)
        checks = [job for job in work if job.purpose in CHECKS]
        if fitting := [job for job in checks if job.purpose in _PURPOSES_OF_A_FAULT.get(self.fault, ())]:
            return fitting
        if self.fault == "usage" and (named := [job for job in self.jobs if self._offending(job)]):
            return [max(named, key=lambda job: (job.purpose != "routine", len(self._offending(job))))]
        if checks:
            return checks
        named = [job for job in work if self._offending(job) - {job.program}]
        return named[:1] or work[-1:]

    @cached_property
    def _suspects_words(self) -> set[tuple[str, ...]]:
        return {job.words for job in self.suspects}

    @cached_property
    def _covering(self) -> set[str]:
        """These are the purposes of the checks that may include a suspect."""
        purposes = {job.purpose for job in self.suspects if job.purpose in CHECKS}
        return {*purposes, "test"} if "build" in purposes else {*purposes}

    @cached_property
    def _may_be_finished(self) -> bool:
        return self.fault != "usage" and any(job.leaves_work_undone for job in self.jobs)

    @property
    def is_finding(self) -> bool:
        """Tell whether the command ran and found fault with the code, so that no other command would do better."""
        return self.fault in _PURPOSES_OF_A_FAULT

    def relation(self, suspect: Job, later: Job) -> Relation | None:
        """Say how a later step in the same folder relates to a suspect, apart from correcting it."""
        if later.words == suspect.words and later.step.input == suspect.step.input:
            is_changed = later.step.words != suspect.step.words or (
                self._named.intersection(suspect.step.filters) and later.step.pipe != suspect.step.pipe
            )
            return "corrected" if self.fault == "usage" and is_changed else "same"
        if self._may_be_finished and suspect.is_finished_by(later):
            return "finished"
        if suspect.purpose in CHECKS and self._includes(later, suspect):
            return "corrected" if self.fault == "usage" else "wider"
        return None

    def is_asked_again_by(self, jobs: Iterable[Job]) -> bool:
        """Tell whether any of these later steps has a relation to a suspect, in whatever folder."""
        for later in jobs:
            # Nearly all steps fail this test, which costs much less than finding a relation.
            if later.words in self._suspects_words or self._may_be_finished or later.purpose in self._covering:
                for suspect in self.suspects:
                    if self.relation(suspect, later):
                        return True
        return False

    def is_corrected_by(self, suspect: Job, later: Job) -> bool:
        """Tell whether a step soon after is another try at the same thing, and not the same thing for another."""
        if self.is_finding or later.purpose == "routine" or (suspect.is_work and not later.is_work):
            return False
        if later.step.words[-1] in ("--help", "-h") or later.step.words == suspect.step.words:
            return False
        if any(map(WEAKENING.fullmatch, set(later.words) - set(suspect.words))):
            return False
        if suspect.purpose in CHECKS and (later.purpose != suspect.purpose or not _speak_alike(suspect, later)):
            return False
        is_same_action, subjects = _action(later) == _action(suspect), _subjects(suspect)
        kept = [word for word in subjects if any(_is_same_thing(word, other) for other in later.words)]
        if self.fault == "usage":
            return self._mends_usage(suspect, later, kept)
        if suspect.purpose in CHECKS:
            return is_same_action and self.fault == "other" and self._near(suspect, later)
        if is_same_action:
            # Only the options changed, or their values.
            return suspect.is_work and kept == subjects and _flags(later) != _flags(suspect)
        is_same_verb = any(verb in later.words for verb in _action(suspect)[1:])
        return is_same_verb and any(_is_distinctive(word) and word in " ".join(later.words) for word in subjects[:1])

    def _mends_usage(self, suspect: Job, later: Job, kept: list[str]) -> bool:
        offending, is_same_action = self._offending(suspect), _action(later) == _action(suspect)
        if suspect.is_task and suspect.purpose in CHECKS and not later.is_task:
            return True
        if flags := {word for word in offending if word.startswith("-")}:
            return is_same_action and not flags & set(later.words) and 2 * len(kept) >= len(_subjects(suspect)) - 1
        if missing := [word for word in offending if "/" in word]:
            return any(
                paths.last_segment(word) == paths.last_segment(other) for word in missing for other in later.words
            )
        is_near = any(map(_is_distinctive, kept)) or self._near(suspect, later)
        return is_same_action and is_near

    def _near(self, suspect: Job, later: Job) -> bool:
        """Tell whether a check was pointed at nearly the same place."""
        folders = [{target.rpartition("/")[0] for target in job.targets} | set(job.targets) for job in (suspect, later)]
        return bool(folders[0] & folders[1] - {""})

    def _offending(self, job: Job) -> set[str]:
        """Return a step's words that the error names."""
        return {word for word in job.step.words if word.partition("=")[0] in self._named}

    def _includes(self, later: Job, suspect: Job) -> bool:
        if not _speak_alike(suspect, later) or not later.options <= suspect.options:
            return False
        if later.purpose != suspect.purpose:
            if not (suspect.language in _COMPILED and suspect.purpose == "build" and later.purpose == "test"):
                return False
        elif later.purpose != "test" and not _has_the_same_rules(later, suspect):
            return False
        names_the_test = bool(later.selection) and any(
            name.startswith(chosen.strip("^$").partition("/")[0])
            for name in _TEST_NAME.findall(self._gists)
            for chosen in later.selection.lower().split("|")
        )
        selects_as_much = any(map(suspect.selection.__contains__, later.selection.split("|")))
        if not (selects_as_much or names_the_test):
            return False
        if later.part != suspect.part and not later.runs_whole_suite and not names_the_test:
            return False
        if names_the_test or not later.targets:
            return True
        wanted = suspect.targets or _NAME.findall(self.line.partition(":")[0])[:1]
        return bool(wanted) and all(any(map(_lies_in, repeat(path), later.targets)) for path in wanted)


def _lies_in(path: str, top: str) -> bool:
    return path == top or path.startswith((f"{top}/", f"{top}::")) or top.endswith(f"/{path}")


def _has_the_same_rules(one: Job, other: Job) -> bool:
    """Another program has other rules, and a dropped option may have turned some on."""
    return one.options == other.options and (one.is_task or other.is_task or one.program == other.program)


def _speak_alike(one: Job, other: Job) -> bool:
    return one.language == other.language or not one.language or not other.language


def _action(job: Job) -> tuple[str, ...]:
    """Return a step's program with its subcommand, if it seems to have one."""
    has_subcommand = len(job.words) > 1 and re.fullmatch(r"[a-z]{2,12}(?:-[a-z]+)?", job.words[1])
    return job.words[: 2 if has_subcommand else 1]


def _subjects(job: Job) -> list[str]:
    return [word for word in job.words[len(_action(job)) :] if not word.startswith("-")]


def _flags(job: Job) -> set[str]:
    return {word for word in job.words if word.startswith("-")}


def _is_same_thing(word: str, other: str) -> bool:
    return other == word or other.endswith(f"/{word}")


def _is_distinctive(word: str) -> bool:
    return len(word) > 5 and not word.startswith("-") and not word.isalpha() and paths.normalize(word) != "..."
