"""A cure is what was done between a failure and its ending, without what has no bearing on the error."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Literal, NamedTuple

from ...schemas import paths
from ...schemas.facts import POSITION_MASK, Kind, Role, State
from ...schemas.patterns import regex
from ...schemas.text import code_span
from ..store.snapshot import Snapshot
from .attempts import Attempt, attempt_at
from .diffs import CHANGES_A_FILE, FileDiff, diffs_at
from .episodes import Ending, Episode
from .failures import fault_of, lint_rule
from .reruns import recalled_jobs
from .toolbox import Job

CureKind = Literal["edit", "corrected", "setup", "retry"]
Confidence = Literal["high", "medium", "low"]
# The key of a cure that the log does not show.
UNSEEN = ("retry", "unseen")
_Diffs = Callable[[int], list[FileDiff]]
_MOST_STEPS, _EDITS_READ, _CALLS_SEEN, _LONG_WORD = 5, 40, 400, 24
_FILE = regex(r"[\w.-]+\.[a-z]{1,5}\b")
# A name in quotes, or one that is plainly from code.
_IDENTIFIER = regex(r"""[`'"‘]([\w./@-]{3,})[`'"’]|\b([A-Za-z]*[a-z](?:[A-Z]|_[a-z])\w+)|undefined: (\w+)""")
_PROSE = (".md", ".mdx", ".txt", ".rst")

_DRASTIC = regex(
    r"--(?:force|hard|no-verify|insecure)\b|\b(?:push|clean|checkout) (?:\S+ )*-\w*f"
    r"|\b(?:p?kill|killall|rm|sudo|drop)\s"
)


class Cure(NamedTuple):
    kind: CureKind
    # high: the same check passed, and the steps plainly bear on the error. low: they merely came in between.
    confidence: Confidence
    # One line, in which commands and files stand between backticks.
    summary: str
    # The edits or commands. For a correction it is the corrected call, and a retry has none.
    steps: list[Attempt]
    # The later run whose output lacks the error.
    proof: Attempt
    # Equal for two cures that did the same.
    key: object
    # Of a corrected command, the step that failed and the one that replaced it.
    before: str | None = None
    after: str | None = None

    @property
    def is_shown(self) -> bool:
        """Tell whether the log shows what changed, or that nothing did."""
        return self.key != UNSEEN

    @property
    def is_drastic(self) -> bool:
        """Tell whether it destroys something or skips a check. Whether that is right again is for a person to say."""
        commands = [self.after] if self.after else [step.command for step in self.steps]
        return any(_DRASTIC.search(command or "") for command in commands)


class _Found(NamedTuple):
    kind: CureKind
    uses: list[int]
    summary: str
    key: object
    bears: bool


def cure_of(snapshot: Snapshot, episode: Episode, line: str | None) -> Cure | None:
    """Return an episode's cure. `line` is the error that is asked about."""
    if not (episode.failed and (ending := episode.ending)):
        return None
    found = _found(snapshot, episode, ending, line)
    jobs = (ending.failed_job, ending.job)
    before, after = (job.step.text if job and found.kind == "corrected" else None for job in jobs)
    is_direct = ending.is_pass and ending.relation != "wider"
    confidence = "high" if found.bears and is_direct else "medium" if found.bears or is_direct else "low"
    if episode.is_elsewhere:
        confidence = "medium" if found.bears else "low"
    confidence = "low" if found.key == "unseen" else confidence
    done = [attempt_at(snapshot, use) for use in found.uses]
    proof = attempt_at(snapshot, ending.run.id)
    proof = proof._replace(outcome="passed") if ending.is_pass else proof
    return Cure(found.kind, confidence, found.summary, done, proof, (found.kind, found.key), before, after)


def cure_key(snapshot: Snapshot, episode: Episode, line: str | None) -> object | None:
    """Return just the key of an episode's cure, which takes less reading."""
    found = episode.failed and episode.ending and _found(snapshot, episode, episode.ending, line)
    return (found.kind, found.key) if found else None


def _found(snapshot: Snapshot, episode: Episode, ending: Ending, line: str | None) -> _Found:
    assert episode.failed
    steps = [job and job.step._replace(is_unseen=False) for job in (ending.failed_job, ending.job)]
    if ending.relation == "corrected" and (steps[0] is None or steps[0] != steps[1]):
        return _correction(ending, episode.failed.tool, is_misuse=fault_of(line) == "usage")
    return _change(snapshot, episode, ending, line or "")


def changes_between(snapshot: Snapshot, after: int, before: int) -> list[tuple[int, str | None]]:
    """Return the edits and the commands between two events, each with its command line if it has one."""
    return snapshot.rows(
        f"""SELECT id, command FROM uses u WHERE id > ? AND id < ? AND (command IS NOT NULL OR state = {State.COMPLETED}
            AND EXISTS (SELECT 1 FROM files WHERE id = u.id AND {CHANGES_A_FILE})) ORDER BY id LIMIT {_CALLS_SEEN}""",
        (after, before),
    )


def _correction(ending: Ending, tool: str, *, is_misuse: bool) -> _Found:
    if not (ending.failed_job and ending.job):
        return _Found("corrected", [ending.run.id], f"call {tool} with a corrected input", tool, False)
    old, new = ending.failed_job.step, ending.job.step
    dropped, added = (
        [word for word in one.words if word not in other.words] for one, other in ((old, new), (new, old))
    )
    texts = [step.text + step.pipe if old.text == new.text else step.text for step in (new, old)]
    for word in set(old.words) & set(new.words):
        texts = [text.replace(word, "…") for text in texts] if len(word) > _LONG_WORD else texts
    if new.folder not in (old.folder, "."):
        texts[0] = f"cd {new.folder} && {texts[0]}"
    summary = " instead of ".join(map(code_span, texts)) if texts[0] != texts[1] else "run it in another folder"
    if texts[0] == texts[1] and new.folder == "." != old.folder:
        summary = f"leave out {code_span(f'cd {old.folder}')}"
    flags = [word for word in dropped if word.startswith("-")]
    if summary.count("…") > 2 and dropped:
        use = f"use {code_span(' '.join(added), 60)} in place of" if added else "leave out"
        summary = f"in {code_span(ending.job.program)}, {use} {code_span(' '.join(dropped), 60)}"
    # Where another task took the place of a missing one, the folder may have been the trouble.
    bears = is_misuse and not (ending.job.is_task and ending.job.words != ending.failed_job.words and not flags)
    return _Found("corrected", [ending.run.id], summary, str(flags or (dropped, added)), bears)


def _change(snapshot: Snapshot, episode: Episode, ending: Ending, line: str) -> _Found:
    """Find what was changed before the same check, or a wider one, ran again."""
    assert episode.failed
    start = (ending.run.id & ~POSITION_MASK) - 1 if episode.is_elsewhere else episode.failure
    between, fault = changes_between(snapshot, start, ending.run.id), fault_of(line, episode.failed.gists)
    ran = _steps_before(episode.failed.command, between, ending)
    jobs = [(use, job) for use, job in ran if _prepares(job, fault)]
    edits = [use for use, command in between if command is None]
    diffs_of = cache(partial(diffs_at, snapshot))
    bearing = _bearing_edits(diffs_of, edits, line, episode.failed.command or "")
    named = [
        (use, job) for use, job in jobs if any(len(word) > 3 and word.rstrip("/*") in line for word in job.words[1:])
    ]
    rewriting = [(use, job) for use, job in jobs if job.rewrites_code]
    if episode.is_elsewhere:
        # Another session did much else, so only what names the error counts.
        edits, jobs = bearing, named
    if ending.relation == "finished" and not rewriting:
        if edits:
            return _edits(diffs_of, bearing or edits, bool(bearing), [ending.run.id])
        return _commands([one for one in ran if one[1].may_change_things][-2:], True)
    if rewriting and ("format" in line.lower() or not edits) and (fault != "test" or not named):
        return _commands(rewriting, fault != "test")
    preparing = named or [one for one in jobs if one not in rewriting]
    is_of_the_machine = fault == "setup" or (fault == "usage" and not bearing)
    if preparing and (is_of_the_machine or not edits):
        return _commands(preparing, is_of_the_machine or bool(named))
    if edits:
        return _edits(diffs_of, bearing or edits, bool(bearing), [])
    spoke = f"SELECT 1 FROM events WHERE id BETWEEN ? AND ? AND kind = {Kind.VISIBLE_MESSAGE} AND role = {Role.USER}"
    may_have_changed = episode.is_elsewhere or any(job.may_change_things for _, job in ran)
    if (
        may_have_changed
        or ending.relation != "same"
        or snapshot.value(f"{spoke} LIMIT 1", (episode.failure, ending.run.id))
    ):
        return _Found("retry", [], "it passed later, and the log does not show why", "unseen", False)
    return _Found("retry", [], "run it again; nothing was changed", "unchanged", not between)


def _steps_before(failed: str | None, between: list[tuple[int, str | None]], ending: Ending) -> list[tuple[int, Job]]:
    """Return the steps that ran before the check did, apart from those of the failed line."""
    ran = [(use, job) for use, command in between for job in recalled_jobs(command)]
    # The later line may prepare the check itself, as in `mise trust && mise run lint`.
    for job in recalled_jobs(ending.run.command):
        if job != ending.job or job.rewrites_code or ending.relation == "finished":
            ran.append((ending.run.id, job))
        if job == ending.job:
            break
    tried = {job.words for job in recalled_jobs(failed)} if ending.relation != "finished" else set()
    return [(use, job) for use, job in ran if job.words not in tried]


def _prepares(job: Job, fault: str) -> bool:
    """Tell whether a step may have changed what a check finds."""
    if job.stash_action and fault not in ("other", "setup"):
        return False
    return job.purpose in ("setup", "edit") or job.rewrites_code or (job.purpose == "build" and job.is_task)


def _commands(jobs: list[tuple[int, Job]], bears: bool) -> _Found:
    distinct = list({job.words: (use, job) for use, job in jobs}.values())[-3:]
    kind = "edit" if all(job.purpose == "edit" for _, job in distinct) else "setup"
    summary = "run " + ", then ".join(code_span(job.step.text) for _, job in distinct)
    key = tuple(job.words[:3] for _, job in distinct)
    return _Found(kind, sorted({use for use, _ in distinct}), summary, key, bears)


def _edits(diffs_of: _Diffs, uses: list[int], bears: bool, then: list[int]) -> _Found:
    shown = sorted(uses[: _MOST_STEPS - len(then)])
    diffs = [diff for use in shown for diff in diffs_of(use)]
    files = list(dict.fromkeys(paths.last_segment(diff.path) for diff in diffs))
    summary = f"edit {', '.join(map(code_span, files[:3])) or 'a file'}{' and more' if files[3:] else ''}"
    key = tuple(line.strip() for diff in diffs for line in diff.lines if line[:1] in "+-") or tuple(shown)
    return _Found("edit", [*shown, *then], summary, key, bears)


def _bearing_edits(diffs_of: _Diffs, edits: list[int], line: str, command: str) -> list[int]:
    """Return the edits that touch the file or a name of the error, the most telling first."""
    files = set(_FILE.findall(line))
    stems = {_stem(name) for name in (*files, *_FILE.findall(command))}
    names = {name for found in _IDENTIFIER.findall(line) for name in found if name and name not in files}
    names |= {rule for rule in [lint_rule(line)] if rule}
    scores = {}
    for use in edits[: _EDITS_READ // 2] + edits[_EDITS_READ // 2 :][-_EDITS_READ // 2 :]:
        for diff in diffs_of(use):
            name, changed = paths.last_segment(diff.path), "\n".join(one for one in diff.lines if one[:1] in "+-")
            if name in files or not name.endswith(_PROSE):
                named = min(2, sum(one in changed for one in names))
                score = 2 * (name in files) + (_stem(name) in stems) + 2 * named
                scores[use] = max(scores.get(use, 0), score)
    best = max(scores.values(), default=0)
    return sorted((use for use, score in scores.items() if score and 2 * score >= best), key=lambda use: -scores[use])


def _stem(file: str) -> str:
    """Return what a source file's name and its test's have in common."""
    return re.sub(r"^test_|[._](?:test|spec)$|Test$", "", file.rpartition(".")[0])
