"""A project is a repository with its worktrees, clones and subfolders, or else one folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...schemas import paths
from ..store.snapshot import VISIBLE, Snapshot

_HOME = re.compile(r"(?:\w:|/mnt/\w|/var|/data|/export)?(?:/root|/(?:home|Users)/[^/]+)?/?")
_DOTFILES = re.compile(r"dot-?files", re.IGNORECASE)
_BY_SNAPSHOT: "WeakKeyDictionary[Snapshot, Projects]" = WeakKeyDictionary()


class Project(NamedTuple):
    # The main folder.
    path: str
    # Host and path, such as github.com/team/shop; None if no log records it.
    repository: str | None

    @property
    def name(self) -> str:
        return paths.last_segment(self.path)


# As a filter, this means the sessions whose logs name no folder.
NO_PROJECT = Project("", None)


class Projects:
    """This class knows which project each folder belongs to, from the repositories that the logs record.

    A home folder, or a repository that is rooted at one, takes in nothing below it.
    """

    def __init__(self, rows: Iterable[tuple[str, str, str | None, str | None, int]]) -> None:
        """Take rows of a folder's key, the folder, a repository's address, a branch, and how many sessions ran so."""
        self._homes = {paths.normalize(os.path.expanduser("~"))}
        self._folders: dict[str, str] = {}
        # Folders that are in a repository, although no log may name it.
        self._tracked: set[str] = set()
        recorded, sessions, branches = dict[str, str](), Counter[str](), defaultdict[str, set[str]](set)
        for key, cwd, address, branch, count in rows:
            self._folders[key], folder = paths.normalize(cwd), self.without_worktree(cwd)
            sessions[folder] += count
            if folder != self._folders[key]:
                self._tracked.add(folder)
            # Claude Code writes HEAD outside of any repository.
            if branch and branch != "HEAD":
                branches[folder].add(branch)
            if address:
                recorded[folder] = paths.repository_name(address, folder)
        # Git finds a repository in the home folder from every folder below it that has none of its own.
        of_homes = {name for folder, name in recorded.items() if self.is_home(folder)}
        self._repositories = {
            folder: name
            for folder, name in recorded.items()
            if _DOTFILES.search(folder) or not (name in of_homes or _DOTFILES.search(name))
        }
        of_dotfiles = {name for folder, names in branches.items() if self.is_home(folder) for name in names}
        self._tracked |= {
            folder for folder, names in branches.items() if names - of_dotfiles and folder not in recorded
        }
        clones = defaultdict[str, list[str]](list)
        for folder, name in self._repositories.items():
            clones[name].append(folder)
        self._main = {name: _main_folder(name, folders, sessions) for name, folders in clones.items()}
        self.by_key = {key: self.of(folder) for key, folder in self._folders.items()}

    def of(self, cwd: str) -> Project:
        """Return the project that a folder belongs to."""
        folder = self.without_worktree(cwd)
        above = self._up_from(folder)
        if name := next(filter(None, map(self._repositories.get, above)), None):
            return Project(self._main[name], name)
        return Project(next((top for top in reversed(above) if top in self._tracked), folder), None)

    def distinct_name(self, project: Project) -> str:
        """Return a project's name, with as many folders before it as tell it from the others of that name."""
        return paths.telling_end(project.path, self._paths_by_name.get(project.name, ()))

    @cached_property
    def _paths_by_name(self) -> dict[str, set[str]]:
        by_name = defaultdict[str, set[str]](set)
        for project in self.by_key.values():
            by_name[project.name].add(project.path)
        return by_name

    def is_repository(self, project: Project) -> bool:
        return bool(project.repository) or project.path in self._tracked

    def without_worktree(self, cwd: str) -> str:
        """Return the main folder for one in an agent's worktree. Worktrees that lie in a home name none."""
        found = paths.WORKTREE.match(folder := paths.normalize(cwd))
        return found[1] if found and not self.is_home(found[1]) else folder

    def meant_by(self, wanted: "str | Project", folders: Iterable[str] = ()) -> set[Project]:
        """Return the projects that `--project` means, also among these further folders.

        A path means its project and those below it. A name means the projects that have a folder of that name, or
        if none has, those whose path holds it.
        """
        if isinstance(wanted, Project):
            return {wanted}
        typed = paths.normalize(wanted.strip())
        known = {folder: paths.normalize(folder).lower() for folder in (*self._folders.values(), *folders)}
        if paths.is_absolute(typed):
            below = f"{typed.lower().rstrip('/')}/"
            fitting = [typed, *(folder for folder, path in known.items() if f"{path}/".startswith(below))]
        else:
            fitting = [folder for folder, path in known.items() if f"/{typed.lower()}/" in f"{path}/"]
            fitting = fitting or [folder for folder, path in known.items() if typed.lower() in path]
        return set(map(self.of, fitting))

    def named(self, name: str) -> list[Project]:
        """Return the projects whose main folder ends in a name."""
        end = f"/{paths.normalize(name.strip()).lower()}"
        known = set(self.by_key.values())
        # A log may give its folder as a relative path.
        whole = [project for project in known if project.path == name]
        return whole or sorted((project for project in known if project.path.lower().endswith(end)), key=str)

    def keys(self, wanted: "str | Project") -> list[str]:
        """Return the keys of the folders that `--project` means."""
        meant = self.meant_by(wanted)
        return [key for key, project in self.by_key.items() if project in meant]

    def keys_around(self, folder: str) -> Iterator[list[str]]:
        """Yield ever wider circles: this very folder, its project, those below it, and each folder above it."""
        folder = paths.normalize(folder)
        upward = self._up_from(folder) or [folder]
        exact, *above = ([key for key, known in self._folders.items() if known == up] for up in upward)
        yield from (exact, self.keys(self.of(folder)))
        if not self.is_home(folder):
            yield from (self.keys(folder), *above)

    def checkout_of(self, cwd: str) -> str:
        """Return the top of the clone or the worktree that a folder lies in."""
        folder, project = paths.normalize(cwd), self.of(cwd)
        if self.without_worktree(folder) != folder and (worktree := paths.WORKTREE.match(folder)):
            return worktree[0]
        above = self._up_from(folder) if project.repository else []
        tops = [top for top in above if self._repositories.get(top) == project.repository]
        return tops[-1] if tops else project.path

    def in_every_checkout(self, path: str) -> list[str]:
        """Return a file's full path, and those of the same file in the project's other worktrees and clones."""
        folder = path.rpartition("/")[0] or "/"
        project, checkout = self.of(folder), self.checkout_of(folder)
        tops = {self.checkout_of(self._folders[key]) for key in self.keys(project)} | {checkout, project.path}
        return (
            sorted({top + path.removeprefix(checkout) for top in tops}) if path.startswith(f"{checkout}/") else [path]
        )

    def has_sessions_around(self, folder: str) -> bool:
        """Tell whether a session ran in this folder, in its project, or in a folder above it short of a home."""
        return bool(self.keys(self.of(folder)) or set(self._up_from(folder)) & set(self._folders.values()))

    def is_home(self, folder: str) -> bool:
        return folder in self._homes or bool(_HOME.fullmatch(folder))

    def _up_from(self, folder: str) -> list[str]:
        """Return a folder and those above it, as far as they are no home."""
        above = []
        while folder and not self.is_home(folder):
            above.append(folder)
            folder = folder.rpartition("/")[0]
        return above


def projects_of(snapshot: Snapshot | None) -> Projects:
    """Return the projects of a state of the store. They are worked out once for each."""
    if snapshot is None:
        return Projects(())
    if snapshot not in _BY_SNAPSHOT:
        rows = snapshot.rows(f"""
            SELECT project_key, cwd, repository, branch, count(*)
            FROM sessions s CROSS JOIN session_details d ON d.id = s.id
            WHERE {VISIBLE} AND cwd IS NOT NULL GROUP BY project_key, repository, branch ORDER BY max(ended_at)""")
        _BY_SNAPSHOT[snapshot] = Projects(rows)
    return _BY_SNAPSHOT[snapshot]


def _lies_in(folder: str, others: set[str]) -> bool:
    parts = folder.split("/")
    return any("/".join(parts[:n]) in others for n in range(1, len(parts)))


def _main_folder(repository: str, folders: list[str], sessions: Counter[str]) -> str:
    """Choose among the outermost folders: no hidden one, then one named like the repository, then the most used."""
    name = repository.rpartition("/")[2]
    known = set(folders)

    def rank(folder: str) -> tuple[bool, bool, bool, int, int, str]:
        unlike = paths.last_segment(folder).lower() != name
        return _lies_in(folder, known), "/." in folder, unlike, -sessions[folder], len(folder), folder

    return min(folders, key=rank)
