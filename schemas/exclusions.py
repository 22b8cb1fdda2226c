"""This module decides which sessions the config leaves out."""

import os
from typing import Literal, NamedTuple

from . import paths
from .agents import provider_named
from .config import Exclusions

# skipped: never stored. erased: its rows are deleted. compacted: only write-ahead logs may still hold it. purged.
Stage = Literal["skipped", "erased", "compacted", "purged"]


class Excluded(NamedTuple):
    """This is all that the store keeps of a session that is left out."""

    id: int
    provider: str
    native_id: str
    # Only if a rule names it: otherwise each sync would have to read the log to learn it.
    project: str | None
    stage: Stage = "skipped"


class Rules:
    """The rules match sessions against the config's exclusions."""

    def __init__(self, exclusions: Exclusions) -> None:
        self._providers = {provider_named(name) for name in exclusions.providers}
        self._projects = {same_value("project", path) for path in exclusions.by_folder().projects}
        whole = [(main, *more) for main, more in (exclusions.with_folders or {}).items() if main in exclusions.projects]
        self._with_worktrees = {paths.normalize(path) for folders in whole for path in folders}
        self._repositories = [
            (folders, name)
            for folders in whole
            if (name := (exclusions.with_repository or {}).get(folders[0])) is not None
        ]
        self._sessions = {same_value("session", name) for name in exclusions.sessions}

    def __bool__(self) -> bool:
        return bool(self._providers or self._projects or self._sessions)

    @property
    def names_projects(self) -> bool:
        return bool(self._projects)

    def project(self, cwd: str | None) -> str | None:
        """Return the directory, if a rule names it."""
        if not cwd:
            return None
        worktree = paths.WORKTREE.match(paths.normalize(cwd))
        return cwd if paths.tidy(cwd) in self._projects or (worktree and worktree[1] in self._with_worktrees) else None

    def repository(self, cwd: str, address: str | None) -> str | None:
        """Return the main folder of the excluded repository that a new clone, worktree or subfolder belongs to.

        This only keeps new sessions out. What is stored is erased for the folders that the config lists alone.
        """
        folder = paths.normalize(cwd)
        own = address and paths.repository_name(address, folder)
        for folders, name in self._repositories:
            if own == name if own and name else any(paths.relative_to(folder, paths.normalize(top)) for top in folders):
                return folders[0]
        return None

    def cover(self, provider: str, native_id: str, cwd: str | None = None) -> bool:
        """Return whether a rule excludes the session."""
        return provider in self._providers or native_id.lower() in self._sessions or self.project(cwd) is not None


def same_value(kind: str, value: str) -> str:
    """Return the spelling in which two rules of one kind are compared."""
    value = value.strip()
    if kind == "provider":
        return provider_named(value) or value
    if kind == "project":
        # Not `normalize`: a stored rule must not begin to erase folders of another spelling.
        return paths.tidy(os.path.expanduser(value))
    agent, colon, rest = value.partition(":")
    return (rest if colon and provider_named(agent) else value).lower()


class WholeProject(NamedTuple):
    """This is what a rule for a project covers beside its main folder."""

    folders: list[str]
    # As in `Exclusions.with_repository`; None if the project is no repository.
    repository: str | None
