"""This module turns what people type after `exclude` into a rule, and says what the rule leaves in the store."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from ..engine.library import Library
from ..engine.model.projects import projects_of
from ..engine.model.sessions import find_session, select_sessions
from ..engine.store.snapshot import open_snapshot
from ..schemas import paths, system
from ..schemas.agents import provider_named, required_provider
from ..schemas.config import load_config
from ..schemas.errors import NotFound, NotIndexed, NotReady, UsageError
from ..schemas.exclusions import Rules, WholeProject, same_value
from ..schemas.places import Places, from_here
from ..schemas.text import counted
from .exclusions import why_no_project

_LISTED_FOLDERS = 10


def rule_for(
    places: Places, operation: str, kind: str, typed: str, *, by_name: bool
) -> tuple[str, WholeProject | None]:
    """Return a rule's value as the config keeps it, and for a whole project its further folders.

    Without `by_name`, as in `insights exclude`, a project is the one folder at a path, and an id that has no agent
    before it is taken as it is, since a script may name a new one.
    """
    if kind == "provider":
        return required_provider(typed), None
    if kind == "session":
        return _session(places, operation, typed, by_name=by_name), None
    folder = from_here(typed)
    is_path = paths.is_absolute(paths.normalize(folder))
    folder = folder if is_path else system.slashed(os.path.abspath(typed))
    if not by_name:
        return folder, None
    with Library(places) as library:
        projects, known = projects_of(library.snapshot_if_any()), _folders(places)
    if operation == "remove":
        rules = (exclusions := load_config(places).exclude).projects
        for main in exclusions.with_folders or ():
            of_main = Rules(replace(exclusions, projects=[main]))
            if is_path and folder not in rules and (of_main.project(folder) or of_main.repository(folder, None)):
                return main, None
        suffix = f"/{typed.lower()}"
        ending = [rule for rule in rules if rule == typed or paths.normalize(rule).lower().endswith(suffix)]
        return (folder if is_path else _only(typed, ending) or folder), None
    if not is_path and folder not in map(paths.normalize, known):
        named = _only(typed, [project.path for project in projects.named(typed)])
        if not (named or os.path.isdir(folder)):
            problem = f"No project is called {typed!r}, and no such folder is here."
            raise UsageError(problem, "Give the folder's full path; `backlore list` shows the projects.")
        folder = named or folder
    # A rule is matched letter by letter, and Windows logs spell one folder in several ways.
    project = projects.of(folder)
    own = sorted({paths.tidy(cwd) for cwd in known if projects.of(cwd) == project})
    if projects.is_home(project.path) or not own:
        return next(iter(own), folder), None
    if not (os.path.isdir(folder) or paths.normalize(folder) in (project.path, *map(paths.normalize, own))):
        problem = f"No session ran in {folder}, and no such folder is here. It would be a part of {project.path}."
        raise UsageError(problem, f"To exclude that whole project, give {project.path}.")
    further = [cwd for cwd in own if cwd != project.path and projects.without_worktree(cwd) == paths.normalize(cwd)]
    return project.path, WholeProject(further, (project.repository or "") if projects.is_repository(project) else None)


def _only(typed: str, folders: list[str]) -> str | None:
    if len(folders) > 1:
        raise UsageError(f"{typed!r} names several folders: {', '.join(sorted(folders))}.", "Give the full path.")
    return next(iter(folders), None)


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
    """Say what a new rule does not cover. `--project` covers the folders below one, so people expect a rule to."""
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
