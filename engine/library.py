"""The library answers every question about the history. Commands, MCP tools and routes only call it and render.

Each subject is imported by the method that needs it, so that a command pays only for what it asks.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from ..schemas import paths
from ..schemas.errors import BackloreError, NotFound, UsageError
from ..schemas.places import Places, from_here
from ..schemas.sync import Outcome, Progress
from .model import sessions as known
from .model.filters import FilterArguments, Filters, Results, Subset, Time
from .model.projects import NO_PROJECT, Project, projects_of
from .model.sessions import Figures, Session
from .store import layout
from .store.snapshot import LISTED, VISIBLE, Snapshot, open_snapshot

if TYPE_CHECKING:
    from ..schemas.everyday import CommitBlame, ExportedTable, FileBlame, Quota, Recap
    from ..schemas.hub import Board, BoardEntry, Digest, Shared
    from ..schemas.maintenance import Finding, StatusResult
    from ..schemas.recall import Continuation, Handoff, Lessons
    from .export.formats import Format
    from .model.attempts import Attempt
    from .model.diffs import FileDiff
    from .model.finding import Found
    from .model.outcomes import SessionOutcome
    from .model.outline import Outline, Subject
    from .model.standing import FailingCheck
    from .model.status import Contents
    from .model.transcript import Item, Page, Transcript, View
    from .recall.file_history import Change, Touch
    from .recall.fix import Case
    from .recall.hints import Hint
    from .recall.recurring import FailureGroup, GroupCases
    from .search.hits import Hit, Hits
    from .usage.cost import Costs, Spending
    from .usage.tools import ToolUse

__all__ = [
    "NO_PROJECT",
    "Attempt",
    "Case",
    "Contents",
    "Costs",
    "FailureGroup",
    "FileDiff",
    "FilterArguments",
    "Hint",
    "Hit",
    "Hits",
    "Item",
    "Library",
    "Page",
    "Project",
    "Results",
    "Session",
    "Spending",
    "Touch",
    "Transcript",
]
_GIST_CHARACTERS = 8000


class Library:
    """A library reads one state of the store, which later syncs do not change. Open another to see what they add.

    The store is opened by the first question that needs it, so the board works before any sync. Times are UTC epoch
    milliseconds. A failure is a `BackloreError`, which names its cause and the next step.
    """

    def __init__(self, places: Places) -> None:
        self.places, self._opened = places, ExitStack()

    @classmethod
    def open(cls, home: str | os.PathLike[str] | None = None) -> Self:
        """Open the user's own store, or the one in a folder that serves as `BACKLORE_HOME`."""
        return cls(Places.from_environment(None if home is None else os.fspath(home)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._opened.__exit__(*failure)

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def snapshot(self) -> Snapshot:
        return self._opened.enter_context(open_snapshot(self.places))

    # Projects and sessions

    def project(self, name: str | os.PathLike[str]) -> Project:
        """Return the project that a folder belongs to, or the only one of a name."""
        projects, typed = projects_of(self.snapshot), from_here(name)
        if paths.is_absolute(paths.normalize(typed)):
            return projects.of(typed)
        if len(named := projects.named(typed)) > 1:
            raise UsageError(f"{name!r} names several projects: {', '.join(p.path for p in named)}.", "Give the path.")
        if not named:
            raise NotFound(f"No project is called {name!r}.", "Give its path; `backlore list` shows the projects.")
        return named[0]

    def project_name(self, of: Session | Project) -> str | None:
        """Return a project's name. If another has the same, the folders that tell them apart stand before it."""
        project = of if isinstance(of, Project) else self.project_of(of)
        return projects_of(self.snapshot).distinct_name(project) if project else None

    def project_of(self, session: Session) -> Project | None:
        return projects_of(self.snapshot).of(session.cwd) if session.cwd else None

    def projects(self, **filters: Unpack[FilterArguments]) -> list[Project]:
        """Return the projects that have sessions, the latest active first."""
        return [project for project in self._ids_by_project(filters) if project]

    def session(self, name: str | Session) -> Session:
        """Find a session by `agent:id` or its id, or by a prefix of either that fits only one."""
        return name if isinstance(name, Session) else known.find_session(self.snapshot, name)

    def sessions(
        self,
        *,
        limit: int | None = None,
        subagents: bool = False,
        around: Session | None = None,
        **filters: Unpack[FilterArguments],
    ) -> Results[Session]:
        """Return the sessions that were active between the times: the newest, or those next to one."""
        ids = [id_ for _, id_, _ in self._subset(filters).newest_sessions("1" if subagents else known.AT_TOP)]
        skipped = max(0, ids.index(around.id) - limit // 2) if around and limit and around.id in ids else 0
        return self._sessions(ids[skipped:][:limit], len(ids))

    def sessions_by_project(
        self, limit: int, each: int, **filters: Unpack[FilterArguments]
    ) -> Results[tuple[Project | None, Results[Session]]]:
        """Return the latest active projects, each with its newest sessions."""
        groups = self._ids_by_project(filters)
        chosen = ((project, self._sessions(ids[:each], len(ids))) for project, ids in islice(groups.items(), limit))
        return Results(chosen, len(groups))

    def latest_sessions(self, folder: str = ".", limit: int = 1, *, caller: str | None = None) -> list[Session]:
        """Return the latest sessions of this very folder, else of its project, else of the nearest folder around.

        `caller` is the id of the asking agent's own session, which is left out.
        """
        from .recall.handoff import recent_sessions

        return recent_sessions(self.snapshot, from_here(folder), limit, caller)

    def short_name(self, session: Session) -> str:
        """Return `agent:` and a short prefix of the id that no other session has."""
        return known.short_name(self.snapshot, session)

    def parent(self, session: str | Session) -> Session | None:
        """Return the session that ran a sub-agent, or that a fork was made of."""
        from .model.forks import origin_of

        fork = origin_of(self.snapshot, found := self.session(session))
        return fork.parent if fork else known.parent_of(self.snapshot, found)

    def figures(self, session: str | Session) -> Figures:
        """Return a session's model and branch, and its counts of prompts, calls, failures and sub-agents."""
        from .model.work import figures_as_shown

        return figures_as_shown(self.snapshot, self.session(session))

    def outcome(self, session: str | Session) -> "SessionOutcome":
        """Return a session's count of prompts, the branch that it ended on, and its commits and pull requests."""
        from .model.outcomes import session_outcome

        return session_outcome(self.snapshot, self.session(session))

    def failing_check(self, session: str | Session) -> "FailingCheck | None":
        """Return the latest check that a session left failing, unless a pass or a commit followed."""
        from .model.standing import Standing

        self.snapshot.begin_request()
        return next(Standing(self.snapshot, self.session(session)).failing_checks(), None)

    def transcript(
        self, session: str | Session, view: "View" = "folded", *, characters: int = 120_000, brief: bool = False
    ) -> "Transcript":
        """Return a session's messages and calls. An item's `text` has up to so many characters."""
        from .model.transcript import Transcript

        self.snapshot.begin_request()
        return Transcript(self.snapshot, self.session(session), view, characters, brief=brief)

    def outline(self, session: str | Session, subject: "Subject" = "prompts") -> "Outline":
        """Return the list of a session's `prompts`, `calls` or `failures`."""
        from .model.outline import Outline

        return Outline(self.transcript(session, characters=_GIST_CHARACTERS), subject)

    def find(
        self, session: str | Session, text: str, *, start: int = 0, limit: int = 200, seconds: float = 10
    ) -> "Found":
        """Return the items of a session that have this very text in any letter case, in order from a position."""
        from .model.finding import find

        return find(self.transcript(session, "unfolded"), text, start, limit, seconds)

    @staticmethod
    def phrase_pattern(text: str) -> "re.Pattern[str]":
        """Return what `find` looks for."""
        from .model.finding import phrase_pattern

        return phrase_pattern(text)

    def export(
        self, session: str | Session, format: str = "markdown", *, tool_output: bool = True, mask: bool = True
    ) -> Iterator[str]:
        """Yield a session as Markdown, JSON or HTML, with likely secrets masked."""
        from .export.document import Document

        write = self.export_format(format).write
        return write(Document(self.snapshot, self.session(session), tool_output=tool_output, mask=mask))

    def export_tables(
        self, folder: str | os.PathLike[str], *, mask: bool = True, **filters: Unpack[FilterArguments]
    ) -> "list[ExportedTable]":
        """Write the seven resources of the typed query into a folder, as Parquet files. It needs pyarrow."""
        from .export.parquet import write_tables

        return list(write_tables(self._subset(filters), Path(folder), masked=mask))

    @staticmethod
    def export_format(name: str) -> "Format":
        """Find a format by its name or its suffix."""
        from .export.formats import format_named

        return format_named(name)

    # Marks

    def mark(
        self,
        session: str | Session,
        *,
        starred: bool | None = None,
        add_tags: str | Iterable[str] = (),
        remove_tags: str | Iterable[str] = (),
        title: str | None = None,
    ) -> Session:
        """Star, tag or rename a session, and return it as it is then. An empty title brings its own back."""
        from .model.marking import mark

        return mark(self.snapshot, self.session(session), starred, add_tags, remove_tags, title)

    def tags(self) -> dict[str, int]:
        """Return each tag with the number of sessions that have it, the most used first."""
        from .model.marking import tag_counts

        return tag_counts(self.snapshot)

    def branches(self, **filters: Unpack[FilterArguments]) -> list[str]:
        """Return the branches that the listed sessions were on, the latest first."""
        return known.branches(self.snapshot, f"{self._subset(filters).sessions} AND {LISTED} AND {known.AT_TOP}")

    # Search and recall

    def search(
        self,
        text: str,
        *,
        places: Iterable[str] = (),
        tool: str | None = None,
        file: str | None = None,
        limit: int = 20,
        exact: bool = False,
        as_typed: bool = False,
        **filters: Unpack[FilterArguments],
    ) -> "Hits":
        """Find the sessions that best fit a question, and their best events.

        With `exact`, an event must have every word as it is typed. With `as_typed`, the last word may be unfinished:
        hits that have it as a whole word come first.
        """
        from .search.hits import Where, search

        where = Where.parse([places] if isinstance(places, str) else places, tool, file)
        return search(self._subset(filters), text, where, limit, exact=exact, as_typed=as_typed)

    @staticmethod
    def word_patterns(text: str) -> "list[re.Pattern[str]]":
        """Return what finds the words of a search in a text, the longest first."""
        from .search.words import word_patterns

        return word_patterns(text)

    def fix(self, error: str | Iterable[str], *, limit: int = 3, **filters: Unpack[FilterArguments]) -> "Results[Case]":
        """Find earlier failures like an error or a whole output, each with its cure if it has one."""
        from .model.error_lines import condensed
        from .recall.fix import fix

        text = condensed([error] if isinstance(error, str) else error)
        return fix(self._subset(filters), text, limit)

    def case(self, session: str | Session, position: int) -> "Case":
        """Return what followed the failure of the call, or of the result, at a position."""
        from .recall.fix import case_of

        item = (transcript := self.transcript(session)).at(position)
        if item.result_position == position and item.kind != "error" and item.event.call is not None:
            # Only its call tells of a failure behind a pipe.
            item = transcript.at(item.event.call)
        if not (failure := item.failure or (item.kind == "error" and item.event.id)):
            raise UsageError(f"No call failed at #{position} of {item.session.name}.", "Name a failed call.")
        return case_of(self.snapshot, failure)

    def recurring_failures(
        self, *, by: str | None = None, limit: int = 20, offset: int = 0, **filters: Unpack[FilterArguments]
    ) -> "Results[FailureGroup]":
        """Return the errors that came up in most sessions, with their usual cures. `by` is `command` or `error`."""
        from .recall.recurring import recurring_failures

        return recurring_failures(self._subset(filters), by, limit, offset)

    def group_cases(self, key: str, **filters: Unpack[FilterArguments]) -> "GroupCases":
        """Return how the last of a group of recurring failures ended, and a case of the group's usual cure."""
        from .recall.recurring import cases_of_group

        return cases_of_group(self._subset(filters), key)

    def group_failures(
        self, key: str, *, limit: int = 20, offset: int = 0, **filters: Unpack[FilterArguments]
    ) -> "Results[Item]":
        """Return the failed results of a group of recurring failures, newest first."""
        from .recall.recurring import failures_of_group

        return self._items(failures_of_group(self._subset(filters), key, limit, offset))

    def lessons(self, **filters: Unpack[FilterArguments]) -> "Lessons":
        """Return a project's real commands and repeated cures, by default those of the current folder's."""
        from .recall.lessons import lessons

        given = filters.get("project") or "."
        project = given if isinstance(given, Project) else self.project(given)
        return lessons(self._subset(filters | FilterArguments(project=project)), project.path)

    def failures_like(
        self, failure: "Item", by: str, limit: int, rule: str | None = None, **filters: Unpack[FilterArguments]
    ) -> "Results[Item]":
        """Return the newest failed results that have the same `command` or `error`, or this lint rule."""
        from .recall.recurring import failures_like

        return self._items(failures_like(self._subset(filters), by, failure.event.id, limit, rule))

    def file_history(
        self, path: str, *, limit: int = 20, offset: int = 0, **filters: Unpack[FilterArguments]
    ) -> "Results[Touch]":
        """Return the calls that read or changed a file, in any checkout of its project, newest first."""
        from .recall.file_history import file_history

        return file_history(self._subset(filters), path, (), limit, offset)

    def blame(self, target: str | os.PathLike[str], folder: str = ".") -> "FileBlame | CommitBlame":
        """Return who wrote `FILE`, `FILE:LINE` or `FILE:LINE-LINE` as it is now, or who made a commit.

        A relative path and git start in `folder`.
        """
        from .recall.blame import blame_file, lines_named
        from .recall.commits import blame_commit

        here = Path(os.path.abspath(os.path.expanduser(folder)))
        if named := lines_named(os.fspath(target), here):
            return blame_file(self._subset({}), *named)
        return blame_commit(self._subset({}), os.fspath(target).strip(), here)

    def blame_written(self, path: str, **filters: Unpack[FilterArguments]) -> "FileBlame":
        """Blame a file that an agent on this machine has written, and read no other. The filters help to find it."""
        from .recall.blame import blame_written_file

        return blame_written_file(self._subset(filters), path)

    def recap(self, **filters: Unpack[FilterArguments]) -> "Recap":
        """Return a stand-up by project. Without `since`, it starts with the last day of work before today."""
        from .recall.recap import last_working_day, recap

        subset = self._subset(filters)
        if subset.filters.since is None:
            subset = self._subset(filters | FilterArguments(since=last_working_day(subset)))
        return recap(subset)

    def changed_files(
        self, *, limit: int = 20, offset: int = 0, **filters: Unpack[FilterArguments]
    ) -> "Results[Change]":
        """Return the last change of each changed file, newest first."""
        from .recall.file_history import recently_changed

        return recently_changed(self._subset(filters), limit, offset)

    def handoff(self, session: str | Session, budget: int = 2000) -> "Handoff":
        """Return a brief, of at most so many tokens, from which another agent can carry on a session."""
        from .recall.handoff import handoff

        self.snapshot.begin_request()
        return handoff(self.snapshot, self.session(session), budget)

    def hint(
        self,
        command: str,
        output: str,
        exit_code: int = 1,
        *,
        caller: str | None = None,
        **filters: Unpack[FilterArguments],
    ) -> "Hint | None":
        """Return the cure for a command's failure if an earlier session surely found it."""
        from .recall.hints import hint_for

        return hint_for(self._subset(filters), command, output, exit_code, caller)

    def reminder(self, session: str | Session, size: int) -> str:
        """Return a session's goal, latest request and open tasks, in at most so many bytes."""
        from .recall.handoff import reminder

        return reminder(self.snapshot, self.session(session), size)

    def continuation(self, session: str | Session, budget: int) -> "Continuation":
        """Return a session's conversation as plain turns of at most so many tokens, with likely secrets masked."""
        from .recall.continuation import continuation

        return continuation(self.snapshot, self.session(session), budget)

    # Usage

    def cost(
        self,
        by: str | Sequence[str] = "day",
        *,
        limit: int | None = None,
        within: Mapping[str, str] | None = None,
        **filters: Unpack[FilterArguments],
    ) -> "Costs":
        """Return tokens and their estimated price by one or more groupings, such as `branch` or `day,model`.

        `within` keeps one row of other groupings, as in `{"skill": "review"}`.
        """
        from .usage.cost import costs

        return costs(self._subset(filters), by, limit, within)

    def spending(
        self, by: Sequence[str], *, within: Mapping[str, str] | None = None, **filters: Unpack[FilterArguments]
    ) -> "dict[tuple[str, ...], Spending]":
        """Return the same as `cost`, with a key's part for each grouping as it is given, and in no order."""
        from .usage.cost import spending_by
        from .usage.groupings import grouping_names

        return spending_by(self._subset(filters), [grouping_names(name)[0] for name in by], within)

    @staticmethod
    def total(parts: "Iterable[Spending]") -> "Spending":
        from .usage.cost import total_of

        return total_of(parts)

    def quota(self, *, agent: str | None = None, since: Time = None, until: Time = None, limit: int = 10) -> "Quota":
        """Return each agent's current windows of five hours and of a week, and the newest past ones."""
        from .usage.quota import quota

        return quota(self._subset({"agent": agent, "since": since, "until": until}), limit)

    def tools(self, **filters: Unpack[FilterArguments]) -> "list[ToolUse]":
        """Return how often each tool and skill was used and failed, the most used first."""
        from .usage.tools import tool_uses

        return tool_uses(self._subset(filters))

    def calls(
        self,
        tool: str,
        *,
        kind: str = "tool",
        failed: bool = False,
        limit: int = 20,
        offset: int = 0,
        **filters: Unpack[FilterArguments],
    ) -> "Results[Item]":
        """Return the newest uses of a tool or a skill."""
        from .usage.tools import newest_uses

        return self._items(newest_uses(self._subset(filters), kind, tool, limit, offset, failed=failed))

    def gaps(self, **filters: Unpack[FilterArguments]) -> list[str]:
        """Say in sentences what figures under these filters leave out."""
        from .query.coverage import gaps

        return gaps(self._subset(filters))

    # The board

    def notes(
        self,
        text: str | None = None,
        *,
        kind: str | None = None,
        agent: str | None = None,
        cwd: str | None = None,
        limit: int = 50,
        only_open: bool = False,
        containing: str | None = None,
        tag: str | None = None,
        id: str | None = None,
        offset: int = 0,
    ) -> "Board":
        """Return the board's newest entries that fit a search, and that have the very text `containing`.

        With `cwd`, they are those of its project and the global ones.
        """
        from . import board

        projects = projects_of(self.snapshot_if_any() if cwd else None)
        return board.list_entries(
            self.places,
            projects,
            q=containing,
            words=text,
            agent=agent,
            kind=kind,
            cwd=_folder(cwd),
            limit=limit,
            only_open=only_open,
            tag=tag,
            id_=id,
            offset=offset,
        )

    def follow_ups(self) -> dict[str, str]:
        """Return for each entry that a later one names in its refs the id of that one."""
        from . import board

        return board.followers_of(self.places)

    def note_titles(self) -> dict[str, str]:
        """Return the title of every entry by its id."""
        from . import board

        return board.titles_of(self.places)

    def note_projects(self, entries: "Iterable[BoardEntry]") -> dict[str, Project]:
        """Return the project of each folder that these entries name."""
        from . import board

        projects = projects_of(self.snapshot_if_any())
        return {cwd: board.project_of(cwd, projects) for cwd in {entry.cwd for entry in entries} if cwd}

    def digest(self, *, cwd: str | None = None, limit: int = 20) -> "Digest":
        """Return the board's newest entries as Markdown for a prompt."""
        from . import board

        return board.digest(
            self.places, projects_of(self.snapshot_if_any() if cwd else None), cwd=_folder(cwd), limit=limit
        )

    def share(self, fields: Mapping[str, Any] | None = None, /, **more: Any) -> "Shared":
        """Add an entry to the board. Each field is optional: title, body, kind, agent, tags, refs and cwd."""
        from . import board

        if "cwd" in more:
            more["cwd"] = _folder(more["cwd"])
        return board.append(self.places, {**(fields or {}), **more})

    def post(self, fields: Mapping[str, Any], *, follows: str | None = None, still_open: bool = False) -> "BoardEntry":
        """Add an entry as `share` does, but refuse one that is too long, and write one that is sent twice only once.

        `follows` is an earlier entry's id. If that is a hand-off, it is then closed, or with `still_open` open.
        """
        from . import board

        return board.post(self.places, fields, follows, still_open=still_open)

    def share_handoff(self, brief: "Handoff") -> "Shared":
        """Put a brief on the board, unless it has just been put there."""
        from . import board

        fields = {"title": brief.title, "body": brief.markdown, "refs": [brief.session], "cwd": _folder(brief.project)}
        return board.append(
            self.places, fields | {"kind": "handoff", "agent": brief.session.partition(":")[0]}, is_brief=True
        )

    # The store

    @property
    def synced_at(self) -> int:
        return self.snapshot.synced_at

    @property
    def sync_age(self) -> str:
        """Say in a sentence how long ago the store was synced."""
        return self.snapshot.sync_age

    @property
    def filling_notice(self) -> str | None:
        """Return what goes with every answer until the first sync has ended."""
        notice = "The store is still filling, so older sessions may be missing. If no sync runs, run `backlore sync`."
        return notice if self.places.filling.exists() else None

    @property
    def revision(self) -> str:
        """Return a text that changes with each change to the store or to the marks."""
        token = self.snapshot.identity.token
        with suppress(OSError):
            token += f"-{self.places.marks.stat().st_size}"
        return token

    @property
    def session_count(self) -> int:
        return self.snapshot.value(f"SELECT count(*) FROM sessions s WHERE {LISTED}")

    @property
    def top_session_count(self) -> int:
        """Count the sessions that `sessions` lists, which leaves out the sub-agents."""
        return self.snapshot.value(f"SELECT count(*) FROM sessions s WHERE {LISTED} AND {known.AT_TOP}")

    @property
    def has_stars(self) -> bool:
        return any(marks.starred for marks in self.snapshot.marks.values())

    @property
    def last_sync(self) -> Outcome | None:
        return layout.read_last_sync(self.places)

    @property
    def running_sync(self) -> Progress | None:
        return layout.read_progress(self.places)

    @property
    def needs_upgrade(self) -> bool:
        """Tell whether an earlier release built the index. Any command then rebuilds it."""
        return layout.index_is_of_earlier_release(self.places)

    def status(self, *, verify: bool = False) -> "tuple[StatusResult, list[Finding]]":
        """Return the store's state, and what was found damaged. Only with `verify` is every byte read."""
        from .model.status import store_status

        return store_status(self.places, verify=verify)

    def contents(self, bad_lines: int = 0) -> "Contents":
        """Return what is held of each agent, and what could not be read."""
        from .model.status import contents

        return contents(self.snapshot, bad_lines)

    def set_aside_findings(self) -> "list[Finding]":
        """Warn of the files that a repair has replaced, if any are kept."""
        from .model.status import set_aside_findings

        return set_aside_findings(self.places)

    def agents_and_hosts(self) -> tuple[set[str], set[str]]:
        rows = self.snapshot.rows(f"SELECT DISTINCT provider, host FROM sessions s WHERE {VISIBLE}")
        return {provider for provider, _ in rows}, {host for _, host in rows if host}

    def snapshot_if_any(self) -> Snapshot | None:
        """Return None while the store cannot be read, for what works without it."""
        with suppress(BackloreError):
            return self.snapshot
        return None

    def _subset(self, arguments: FilterArguments) -> Subset:
        filters = Filters.parse(arguments)
        self.snapshot.begin_request()
        return Subset(self.snapshot, filters)

    def _sessions(self, ids: list[int], total: int) -> Results[Session]:
        return Results((known.session_at(self.snapshot, id_) for id_ in ids), total)

    def _ids_by_project(self, filters: FilterArguments) -> dict[Project | None, list[int]]:
        groups = defaultdict[Project | None, list[int]](list)
        for _, id_, key in self._subset(filters).newest_sessions(known.AT_TOP):
            groups[projects_of(self.snapshot).by_key.get(key or "")].append(id_)
        return groups

    def _items(self, ids: Results[int]) -> "Results[Item]":
        from .model.transcript import item_at

        return Results((item_at(self.snapshot, id_, _GIST_CHARACTERS) for id_ in ids), ids.total)


def _folder(given: str | os.PathLike[str] | Project | None) -> str | None:
    return given.path if isinstance(given, Project) else from_here(given) if given else None
