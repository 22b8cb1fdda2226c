"""Lessons are what a project's history teaches the next agent: its real commands, and its repeated cures."""

from collections import defaultdict
from typing import NamedTuple

from ...schemas.facts import POSITION_BITS, POSITION_MASK, State
from ...schemas.recall import Lesson, Lessons
from ...schemas.text import code_span, counted
from ..model.failures import jobs_of
from ..model.filters import Subset
from ..model.sessions import OF_SESSION, session_at, short_name
from ..model.toolbox import CHECKS
from .recurring import FailureGroup, recurring_failures

_PURPOSES = {"build": "Build", "types": "Check types", "test": "Test", "lint": "Lint", "format": "Format"}
_COMMANDS_READ, _OF_A_PURPOSE, _GROUPS, _LONGEST_COMMAND = 20_000, 3, 30, 80


class _Use(NamedTuple):
    sessions: set[int]
    newest: int


def lessons(subset: Subset, project: str) -> Lessons:
    """Return the lessons that at least two sessions bear out."""
    commands = _commands(subset)
    groups = (group for group in recurring_failures(subset, "error", _GROUPS) if group.sessions > 1)
    cures = [lesson for group in groups if (lesson := _from_failures(subset, group))]
    sections = {"Commands": commands, "Known failures": cures}
    markdown = "\n".join(
        f"## {heading}\n\n" + "".join(f"- {one.text} ({one.evidence})\n" for one in found)
        for heading, found in sections.items()
        if found
    )
    return Lessons(project, commands, cures, markdown)


def _commands(subset: Subset) -> list[Lesson]:
    uses = defaultdict[str, dict[str, _Use]](dict)
    for use, command in subset.snapshot.db.execute(f"""
        SELECT u.id, u.command FROM sessions s CROSS JOIN uses u ON u.id {OF_SESSION}
        WHERE {subset.sessions} AND {subset.during("u.at")} AND u.command NOT NULL AND u.state = {State.COMPLETED}
          AND NOT u.copied AND NOT EXISTS (
              SELECT 1 FROM failures WHERE id = (u.id & ~{POSITION_MASK}) + u.result AND NOT harmless)
        ORDER BY u.at DESC LIMIT {_COMMANDS_READ}"""):
        for job in jobs_of(command):
            if job.purpose in (*CHECKS, "format") and not job.selection and len(job.step.text) <= _LONGEST_COMMAND:
                folder = job.step.folder
                text = job.step.text if folder.startswith(("/", ".", "~", "$")) else f"cd {folder} && {job.step.text}"
                purpose = "format" if job.rewrites_code else job.purpose
                uses[purpose].setdefault(text, _Use(set(), use)).sessions.add(use >> POSITION_BITS)
    found = []
    for purpose, verb in _PURPOSES.items():
        ranked = sorted(uses[purpose].items(), key=lambda one: -len(one[1].sessions))[:_OF_A_PURPOSE]
        for text, (sessions, newest) in ranked:
            if len(sessions) >= max(2, len(ranked[0][1].sessions) / 4):
                evidence = f"passed in {counted(len(sessions), 'session')}, last in {_cite(subset, newest)}"
                found.append(
                    Lesson(purpose, f"{verb}: {code_span(text, _LONGEST_COMMAND + 40)}", len(sessions), evidence)
                )
    return found


def _from_failures(subset: Subset, group: FailureGroup) -> Lesson | None:
    cure, line = group.cure, code_span(group.error_line or "", 120)
    if not cure:
        return None
    if (
        group.cured_sessions > 1
        and cure.is_shown
        and not cure.is_drastic
        and cure.confidence != "low"
        and (cure.kind != "corrected" or cure.confidence == "high")
    ):
        text, how = f"On {line}: {cure.summary}", f", cured so in at least {group.cured_sessions}"
    elif group.rule and group.sessions > 2:
        text, how = f"Mind the lint rule `{group.rule}`, as in {line}", ""
    else:
        return None
    place = _cite(subset, cure.proof.session.id << POSITION_BITS | (cure.steps or [cure.proof])[0].position)
    return Lesson(cure.kind, text, group.sessions, f"failed in {counted(group.sessions, 'session')}{how}; see {place}")


def _cite(subset: Subset, id_: int) -> str:
    return f"{short_name(subset.snapshot, session_at(subset.snapshot, id_ >> POSITION_BITS))} #{id_ & POSITION_MASK}"
