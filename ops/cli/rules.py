"""From what people type after `exclude` to a rule, and what the rule leaves."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ...coordinator.exclusions import why_no_project
from ...engine.sessions import find_session, select_sessions
from ...engine.store.snapshot import open_snapshot
from ...schemas import paths
from ...schemas.agents import provider_named, required_provider
from ...schemas.config import load_config
from ...schemas.errors import NotFound, NotIndexed, NotReady, UsageError
from ...schemas.exclusions import same_value
from ...schemas.places import Places, from_here
from .terminal import counted

_LISTED_FOLDERS = 10


def values_of(places: Places, operation: str, kind: str, typed: str, *, by_name: bool) -> list[str]:
    """Returns a rule as the config keeps it: a provider's own name, a folder's spellings, a session's whole id.

    Without `by_name`, a project's name is a path from here, and an id that has no agent before it is taken as it is,
    since a script may name a new one.
    """
    if kind == "provider":
        return [required_provider(typed)]
    if kind == "project":
        return _project(places, operation, typed, by_name=by_name)
    return [_session(places, operation, typed, by_name=by_name)]


def _project(places: Places, operation: str, typed: str, *, by_name: bool) -> list[str]:
    known = list(_folders(places)) if operation == "add" else load_config(places).exclude.projects
    folder = from_here(typed)
    if not paths.is_absolute(paths.normalize(folder)):
        named = {paths.normalize(path) for path in known if paths.normalize(path).lower().endswith(f"/{typed.lower()}")}
        folder = os.path.abspath(typed)
        if by_name and operation == "remove" and typed in known:
            return [typed]
        if by_name and paths.normalize(folder) not in named:
            if len(named) > 1:
                raise UsageError(f"{typed!r} names several folders: {', '.join(sorted(named))}.", "Give the full path.")
            if not (named or os.path.isdir(folder) or operation == "remove"):
                problem = f"No project is called {typed!r}, and no such folder is here."
                raise UsageError(problem, "Give the folder's full path; `backlore list` shows the projects.")
            folder = named.pop() if named else folder
    # A rule is matched letter by letter, and Windows logs spell one folder in several ways.
    others = (path for path in known if paths.normalize(path) == paths.normalize(folder))
    return list({paths.tidy(path): path for path in (*others, folder)}.values())


def _session(places: Places, operation: str, typed: str, *, by_name: bool) -> str:
    agent, colon, rest = typed.partition(":")
    id_ = rest if colon and provider_named(agent) else typed
    if not id_:
        raise UsageError(f"No session's id follows {typed!r}.")
    rules = [same_value("session", rule) for rule in load_config(places).exclude.sessions]
    if id_.lower() in rules or (id_ == typed and not by_name):
        return id_
    if operation == "add":
        with suppress(NotFound, NotIndexed, NotReady), open_snapshot(places) as snapshot:
            return find_session(snapshot, typed).native_id
    # An excluded session is no longer in the store, so only its rule knows its whole id.
    fitting = [rule for rule in rules if rule.startswith(id_.lower())]
    if len(fitting) > 1:
        raise UsageError(f"{typed!r} fits several rules: {', '.join(fitting)}.", "Give more of the id.")
    return fitting[0] if fitting else id_


def _folders(places: Places) -> list[str]:
    with suppress(NotIndexed, NotReady), open_snapshot(places) as snapshot:
        return [cwd for (cwd,) in snapshot.rows("SELECT DISTINCT cwd FROM sessions WHERE cwd NOTNULL")]
    return []


def what_is_left(places: Places, project: str, *, has_matched: bool) -> Iterator[str]:
    """Says what a new rule does not cover. `--project` covers the folders below one, so people expect a rule to."""
    below = []
    with suppress(NotIndexed), open_snapshot(places) as snapshot:
        below = select_sessions(snapshot, "instr(cwd, ?) = 1", (paths.normalize(project).rstrip("/") + "/",))
    if not (has_matched or below) and (cause := why_no_project(project, _folders(places))):
        yield f"Warning: the rule matches nothing: {cause}"
    if folders := Counter(session.cwd for session in below):
        yield f"The store keeps {counted(len(below), 'session')} of folders below it. Each folder needs its own rule:"
        yield from (f"  {folder} ({count:,})" for folder, count in folders.most_common(_LISTED_FOLDERS))
        if len(folders) > _LISTED_FOLDERS:
            yield f"  …and {len(folders) - _LISTED_FOLDERS:,} more"
