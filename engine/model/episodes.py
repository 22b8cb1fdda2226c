"""An episode is a failure, what followed, and how it ended. This module alone defines "passed later"."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, cached_property, lru_cache, partial
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

import msgspec
from apsw import format_sql_value as quoted

from ...schemas import paths
from ...schemas.facts import POSITION_BITS, POSITION_MASK, CapabilityKind, Harmless, Scope, State
from ...schemas.patterns import regex
from ..store import events
from ..store.content import flatten
from ..store.snapshot import VISIBLE, Snapshot
from .attempts import (
    branch_at,
    call_folder,
    is_noise,
    log_end,
    loses_lines,
    outcome_of,
    output_at,
    split_gists,
    turn_end,
)
from .diffs import CHANGES_A_FILE
from .error_lines import LINES_OF_A_RANK
from .failures import fault_of, file_at_fault, hides_status, jobs_of
from .projects import Project, projects_of
from .reruns import FailedCommand, Relation, recalled_jobs
from .sessions import OF_SESSION, main_session, session_at
from .toolbox import CHECKS, Job

# How far the search for an ending goes: calls of one log, and other sessions of the project.
_CALLS, _SESSIONS = 3000, 25
# A correction comes within so many calls that do something.
_SOON, _INPUT_CHARACTERS, _LIKE_INPUT = 8, 400, 0.7
_STOPS_EARLY = regex(r"syntax|parse error|unresolved import|could not import", re.IGNORECASE)
# A session's id, start and end.
_Dated = tuple[int, int, int]


class Run(NamedTuple):
    """A run is a call with what a sync has made of its output."""

    id: int
    at: int
    result: int | None
    tool: str
    command: str | None
    fingerprint: bytes | None
    state: int
    harmless: int | None
    line: str | None
    gists: str | None


class Ending(NamedTuple):
    """An ending is a later run whose output lacks the error."""

    run: Run
    relation: Relation
    # If it did not pass, it failed for another reason.
    is_pass: bool
    # The steps of the two command lines that correspond.
    failed_job: Job | None = None
    job: Job | None = None


class Episode(NamedTuple):
    # The id of the failure's result.
    failure: int
    # None if the call is not in the log.
    failed: Run | None
    # The first proof that the error is gone.
    ending: Ending | None = None
    # The first pass, which may come later.
    passed: Ending | None = None

    @property
    def is_elsewhere(self) -> bool:
        """Tell whether it ended in another log."""
        return self.ending is not None and log_end(self.ending.run.id) != log_end(self.failure)


_RESULT = f"(u.id & ~{POSITION_MASK}) + u.result"
_RUNS = f"""SELECT u.id, ifnull(u.at, 0), {_RESULT}, u.tool, u.command, u.fingerprint, u.state,
        b.harmless, b.line, b.gists
    FROM uses u LEFT JOIN failures b ON b.id = {_RESULT}"""


class Episodes:
    """This class follows failures to their end. A failure is given as the id of its result.

    A later run counts if it is in the same folder of any checkout of the project. It may be in the same session or its
    sub-agents, or in one that goes on with the work once the failure's turn has ended.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._session, self._main = cache(partial(session_at, snapshot)), cache(partial(_main_of, snapshot))
        self._cwd = cache(lambda session: snapshot.value("SELECT cwd FROM sessions WHERE id = ?", (session,)))
        self._command, self._from_top = lru_cache(64)(FailedCommand), cache(partial(_from_top, snapshot))
        # By a call's fingerprint, which covers the folder that it names, and by its session's folder.
        self._call_folders: dict[tuple[bytes | int, str | None], str] = {}
        self._by_project: dict[Project, dict[str, list[_Dated]]] = {}

    def of(self, failure: int, gists: Iterable[str] = (), *, elsewhere: bool = True) -> Episode:
        """Follow a failure. `gists` are the lines that are asked about, which are else its most telling one."""
        if not (failed := self.failed_run(failure)):
            return Episode(failure, None)
        wanted = list(gists) or split_gists(failed.gists)[:1]
        own = self._endings(failed, failed.id + 1, wanted)
        ending = next(own, None)
        passed = ending if ending and ending.is_pass else next((one for one in own if one.is_pass), None)
        if elsewhere and not passed:
            passed = next(self._passes_elsewhere(failure, failed), None)
        return Episode(failure, failed, ending or passed, passed)

    def latest_pass(self, episode: Episode) -> int | None:
        """Return the id of the latest pass of a call that passed later."""
        if not (episode.failed and episode.passed):
            return None
        return next(self._passes_elsewhere(episode.failure, episode.failed, "DESC"), episode.passed).run.id

    def was_given_up(self, failed: Run) -> bool:
        """Tell whether a failed merge or the like was aborted, which cures nothing but leaves nothing open."""
        later = f"""SELECT command FROM uses
                    WHERE id > ? AND id <= ? AND state = {State.COMPLETED} AND instr(command, '--abort')"""
        aborts = self._snapshot.rows(later, (failed.id, log_end(failed.id)))
        return any(job.program == "git" and "--abort" in job.words for (command,) in aborts for job in jobs_of(command))

    def failed_run(self, failure: int) -> Run | None:
        call = f"(SELECT (id & ~{POSITION_MASK}) + call FROM events WHERE id = ?)"
        row = self._snapshot.value(f"{_RUNS} WHERE u.id = {call}", (failure,))
        return row and Run._make(row)

    def check_of(self, failed: Run) -> object:
        """Return what two failures have in common if the same run would settle both."""
        if failed.command is None:
            return failed.fingerprint or failed.id
        suspects = self._command(failed.command, failed.line, failed.gists).suspects
        return tuple((job.words, self._folder(failed, job)) for job in suspects)

    def _endings(self, failed: Run, first: int, gists: list[str], after: int | None = None) -> Iterator[Ending]:
        """Yield the endings from the id `first` on: in the failure's own log, or in another `after` a time."""
        is_own = after is None
        ids = first, log_end(failed.id if is_own else first)
        # Commands can end the failure of a command, and else calls that are none.
        kind = f"u.command IS {'NOT ' if failed.command else ''}NULL AND u.kind = {CapabilityKind.TOOL}"
        calls = f"WHERE u.id BETWEEN ? AND ? AND {kind} AND u.result NOT NULL ORDER BY u.id LIMIT {_CALLS}"
        if failed.command is None:
            runs = map(Run._make, self._snapshot.db.execute(f"{_RUNS} {calls}", ids))
            later = (run for run in runs if after is None or run.at > after)
            yield from self._tool_endings(failed, later, is_own=is_own)
            return
        command = self._command(failed.command, failed.line, failed.gists)
        # A chain's checks may be rerun one at a time.
        unproven, tries = list(command.suspects), 0 if is_own else _SOON
        is_check, is_stashed = any(job.purpose in CHECKS for job in unproven), False
        lines = self._snapshot.db.execute(f"SELECT id, ifnull(at, 0), command FROM uses u {calls}", ids)
        for use, at, line in lines:
            if after is not None and at <= after:
                continue
            jobs = recalled_jobs(line)
            if is_check:
                jobs, is_stashed = _unstashed(jobs, is_stashed=is_stashed)
            if tries >= _SOON and not command.is_asked_again_by(jobs):
                continue
            run = Run._make(self._snapshot.value(f"{_RUNS} WHERE u.id = ?", (use,)))
            related = list(self._related(failed, command, run, jobs, may_correct=tries < _SOON))
            tries += any(job.is_work for job in jobs) or not any(job.is_work for job in command.suspects)
            # A call that ran beside the failed one was not made in answer to it.
            if not related or (is_own and run.id < (failed.result or 0) and related[0][2] == "corrected"):
                continue
            suspect, job, relation = related[-1]
            if self._is_pass(failed, run, suspect, job):
                unproven = [one for one in unproven if all(one != found[0] for found in related)]
                if not unproven or relation == "corrected":
                    yield Ending(run, relation, True, suspect, job)
            elif run.gists and any(f" {gist} " in run.gists for gist in gists):
                unproven, tries = list(command.suspects), 0 if relation == "same" and is_own else tries
            elif is_own and self._lacks_the_error(command, run, job, relation):
                yield Ending(run, relation, False, suspect, job)

    def _related(
        self, failed: Run, command: FailedCommand, run: Run, jobs: Sequence[Job], *, may_correct: bool
    ) -> Iterator[tuple[Job, Job, Relation]]:
        for suspect in command.suspects:
            for job in jobs:
                relation = command.relation(suspect, job)
                if relation and not self._share_a_folder(run, job, failed, suspect):
                    relation = "corrected" if command.fault == "usage" else None
                if not relation and may_correct and command.is_corrected_by(suspect, job):
                    relation = "corrected"
                if relation and (may_correct or relation != "corrected" or job.words == suspect.words):
                    yield suspect, job, relation
                    break

    def _is_pass(self, failed: Run, run: Run, suspect: Job, job: Job) -> bool:
        if run.state == State.COMPLETED and not job.step.is_unseen and (not run.gists or hides_status(run.command)):
            return True
        # Filtered as the failure was, an error would have shown again.
        same_filter = job.step.filters == suspect.step.filters and failed.state == State.COMPLETED
        is_trusted = same_filter and (job.step.filters[:1] == ("head",) or job.words == suspect.words)
        return outcome_of(self._snapshot, run.state, run.command, run.result, trusts_filter=is_trusted) == "passed"

    def _lacks_the_error(self, command: FailedCommand, run: Run, job: Job, relation: Relation) -> bool:
        """Tell whether a run that failed otherwise got past the error, and did not just stop sooner."""
        if not (run.gists and run.command and run.result) or run.harmless or is_noise(self._snapshot, run.gists):
            return False
        later = FailedCommand(run.command, run.line, run.gists)
        place, at_fault = later.jobs.index(job), list(map(later.jobs.index, later.suspects))
        if later.fault == "usage" or place > max(at_fault):
            return False
        if place < min(at_fault) and later.is_finding and not job.step.is_unseen:
            return True
        if command.fault in ("usage", "setup") and job.purpose in CHECKS:
            return later.is_finding or (later.fault == "other" and output_at(self._snapshot, run.result).shows_an_error)
        if loses_lines(run.command) or run.gists.count("\n") >= LINES_OF_A_RANK or relation == "corrected":
            return False
        if _STOPS_EARLY.search(run.line or "") or {"-x", "-failfast", "--bail"}.intersection(job.words):
            return False
        # Code is compiled before it is linted or tested.
        return later.fault == command.fault != "other" or (command.fault == "code" and later.is_finding)

    def _tool_endings(self, failed: Run, runs: Iterable[Run], *, is_own: bool) -> Iterator[Ending]:
        """Yield the successes with the same input and, soon after, those with the same file or a like input."""
        changed = f"SELECT ifnull(relative_path, path) FROM files WHERE id = ? AND {CHANGES_A_FILE}"
        files, tries = set(self._snapshot.rows(changed, (failed.id,))), 0
        for run in runs:
            if run.state == State.COMPLETED and failed.fingerprint and run.fingerprint == failed.fingerprint:
                yield Ending(run, "same", True)
            elif is_own and files:
                if run.state == State.COMPLETED and files & set(self._snapshot.rows(changed, (run.id,))):
                    yield Ending(run, "corrected", True)
            elif is_own and tries < _SOON and run.id > (failed.result or 0):
                tries += 1
                is_candidate = run.state == State.COMPLETED and run.tool == failed.tool
                if is_candidate and failed.harmless != Harmless.REJECTED and self._are_alike(failed, run):
                    yield Ending(run, "corrected", True)

    def _are_alike(self, one: Run, other: Run) -> bool:
        given = (events.event_at(self._snapshot, run.id) for run in (one, other))
        values = (events.content_of(self._snapshot, event).value if event else "" for event in given)
        a, b = (flatten(list(value.values()) if type(value) is dict else value)[:_INPUT_CHARACTERS] for value in values)
        return SequenceMatcher(None, a, b).ratio() >= _LIKE_INPUT * (0.8 if len(a) < 20 else 1)

    def _passes_elsewhere(self, failure: int, failed: Run, order: str = "ASC") -> Iterator[Ending]:
        snapshot, session = self._snapshot, self._session(failure >> POSITION_BITS)
        if not session.cwd:
            return
        last_at = "SELECT max(at) FROM events WHERE id IN (?, ?)"
        turn_ended = snapshot.value(last_at, (failure, turn_end(snapshot, failure))) or failed.at
        of_project = self._sessions_of(projects_of(snapshot).of(session.cwd), order)
        sessions = (id_ for id_, _, ended_at in of_project if ended_at > failed.at and id_ != session.id)
        for other, first in islice(self._with_likely_runs(failed, sessions), _SESSIONS):
            is_kin = self._main(other) == self._main(session.id)
            endings = self._endings(failed, first, split_gists(failed.gists)[:1], failed.at if is_kin else turn_ended)
            passes = (one for one in endings if one.is_pass and (is_kin or self._is_same_branch(failure, one.run.id)))
            for one in reversed(list(passes)) if order == "DESC" else passes:
                if is_kin or order == "DESC" or self._is_explained(failure, failed, one):
                    yield one
                elif one.relation == "same":
                    return

    def _sessions_of(self, project: Project, order: str) -> list[_Dated]:
        """Return a project's sessions: the first to start first or, with DESC, the last to end."""
        if project not in self._by_project:
            listed = (self._by_folder.get(key, "[]") for key in projects_of(self._snapshot).keys(project))
            sessions = sorted(chain.from_iterable(msgspec.json.decode(one, type=list[_Dated]) for one in listed))
            by_end = sorted(sessions, key=itemgetter(2), reverse=True)
            self._by_project[project] = {"ASC": sorted(sessions, key=itemgetter(1)), "DESC": by_end}
        return self._by_project[project][order]

    @cached_property
    def _by_folder(self) -> dict[str, str]:
        """These are the dated sessions of each folder's key, as JSON. One pass serves every project."""
        sessions = "json_group_array(json_array(id, started_at, ended_at))"
        sql = f"SELECT project_key, {sessions} FROM sessions s WHERE {VISIBLE} AND ended_at NOT NULL GROUP BY 1"
        return dict(self._snapshot.rows(sql))

    def _is_same_branch(self, one: int, other: int) -> bool:
        return len({branch_at(self._snapshot, one), branch_at(self._snapshot, other)} - {None}) < 2

    def _is_explained(self, failure: int, failed: Run, ending: Ending) -> bool:
        """Tell whether another session's pass is about the failed code. It may have run on code that never failed."""
        if not (file := file_at_fault(failed.line)):
            return ending.relation == "same" or fault_of(failed.line, failed.gists) == "test"
        edited = f"SELECT 1 FROM files WHERE id BETWEEN ? AND ? AND {CHANGES_A_FILE} AND instr(path, ?) LIMIT 1"
        ranges = ((failure, log_end(failure)), (ending.run.id & ~POSITION_MASK, ending.run.id))
        return any(self._snapshot.value(edited, (*ids, file)) for ids in ranges)

    def _with_likely_runs(self, failed: Run, sessions: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Yield the sessions that have a later call of the right sort, each with the first such call."""
        jobs = self._command(failed.command, failed.line, failed.gists).suspects if failed.command else []
        words = {word for job in jobs for word in (job.words[:2][-1], *[job.purpose] * (job.purpose in CHECKS))}
        sort = " OR ".join(f"instr(u.command, {quoted(word)})" for word in words) or "u.fingerprint = :fingerprint"
        sql = f"""SELECT u.id FROM sessions s CROSS JOIN uses u ON u.id {OF_SESSION}
            WHERE s.id = :id AND u.state = {State.COMPLETED} AND u.at > :at AND NOT u.copied AND ({sort}) LIMIT 1"""
        for session in islice(sessions, 20 * _SESSIONS):
            if first := self._snapshot.value(sql, {"id": session, "at": failed.at, "fingerprint": failed.fingerprint}):
                yield session, first

    def _share_a_folder(self, run: Run, job: Job, failed: Run, suspect: Job) -> bool:
        is_alike = job.step.folder == suspect.step.folder and self._call_key(run) == self._call_key(failed)
        return is_alike or self._folder(run, job) == self._folder(failed, suspect)

    def _call_key(self, run: Run) -> tuple[bytes | int, str | None]:
        return run.fingerprint or run.id, self._cwd(run.id >> POSITION_BITS)

    def _folder(self, run: Run, job: Job) -> str:
        """Return where a step ran, from the top of its checkout. `npm test` in another folder is another command."""
        _, cwd = key = self._call_key(run)
        if key not in self._call_folders:
            self._call_folders[key] = call_folder(self._snapshot, run.id, cwd)
        return self._from_top(paths.located(job.step.folder, self._call_folders[key]), cwd)


def _main_of(snapshot: Snapshot, session: int) -> int:
    is_subagent = snapshot.value(f"SELECT scope = {Scope.SUBAGENT} FROM sessions WHERE id = ?", (session,))
    return main_session(snapshot, session_at(snapshot, session)).id if is_subagent else session


def _from_top(snapshot: Snapshot, folder: str, cwd: str | None) -> str:
    projects = projects_of(snapshot)
    top = projects.checkout_of(folder) if paths.is_absolute(folder) else None
    is_of_project = top and cwd and projects.of(top) == projects.of(cwd)
    return (paths.relative_to(folder, top) if is_of_project else None) or folder


def _unstashed(jobs: Sequence[Job], *, is_stashed: bool) -> tuple[list[Job], bool]:
    """Return the steps that ran while nothing was stashed, and whether something is after the last.

    While changes are stashed, a check judges other code than the one that failed.
    """
    kept = []
    for job in jobs:
        if "stash" in job.words and job.stash_action:
            is_stashed = job.stash_action in ("push", "save")
        if not is_stashed:
            kept.append(job)
    return kept, is_stashed
