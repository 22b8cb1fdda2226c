"""Projects as people think of them: a repository's worktrees and subfolders belong to its main folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..schemas import paths
from .sessions import project_keys
from .store.snapshot import VISIBLE, Snapshot

_URL_START = re.compile(r"^(?:[a-z+]+://)?(?:[^/@]*@)?")
# Agents put their worktrees here, inside the main folder.
_WORKTREE_ROOT = re.compile(r"(.*?)/(?:\.[\w-]+/worktrees|\.worktrees)/[^/]+")
_HOME = re.compile(r"(?:\w:)?(?:/root|/(?:home|Users)/[^/]+)?")


class Project(NamedTuple):
    # The main folder.
    path: str
    # Host and path, such as github.com/team/shop; None if no log records it.
    repository: str | None

    @property
    def name(self) -> str:
        return paths.last_segment(self.path)


class Projects:
    """A folder belongs to the repository that a log records for it, else for the nearest folder above it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._cwds: dict[str, str] = {}
        self._repositories: dict[str, str] = {}
        sessions = Counter[str]()
        for key, cwd, repository, count in snapshot.rows(f"""
            SELECT project_key, cwd, repository, count(*) FROM sessions s CROSS JOIN session_details d ON d.id = s.id
            WHERE {VISIBLE} AND cwd IS NOT NULL GROUP BY project_key, repository ORDER BY max(ended_at)"""):
            self._cwds[key], folder = paths.normalize(cwd), _without_worktree(cwd)
            sessions[folder] += count
            if repository:
                self._repositories[folder] = repository_name(repository)
        folders = defaultdict[str, list[str]](list)
        for folder, repository in self._repositories.items():
            folders[repository].append(folder)
        self._main = {name: _main_folder(name, found, sessions) for name, found in folders.items()}
        self.by_key = {key: self.of(cwd) for key, cwd in self._cwds.items()}

    def of(self, cwd: str) -> Project:
        above = folder = _without_worktree(cwd)
        while above:
            if repository := self._repositories.get(above):
                return Project(self._main[repository], repository)
            above = above.rpartition("/")[0]
        return Project(folder, None)

    def keys(self, typed: str) -> list[str]:
        """The project keys that `--project` means, with the other folders of the same projects."""
        keys = project_keys(self._snapshot, typed)
        wanted = {self.by_key[key] for key in keys}
        if paths.is_absolute(paths.normalize(typed)):
            wanted.add(self.of(typed))
        return [key for key, project in self.by_key.items() if project in wanted]

    def keys_around(self, folder: str) -> Iterator[list[str]]:
        """Ever wider: the keys of this very folder, of its project, and of each folder above it short of a home."""
        folder = paths.normalize(folder)
        yield [key for key, cwd in self._cwds.items() if cwd == folder]
        yield self.keys(folder)
        while not _HOME.fullmatch(folder := folder.rpartition("/")[0]):
            yield [key for key, cwd in self._cwds.items() if cwd == folder]

    def in_every_checkout(self, path: str) -> list[str]:
        """A file's full path, and those of the same file in the project's other worktrees and clones."""
        project = self.of(path.rpartition("/")[0] or "/")
        folders = {self._cwds[key] for key, own in self.by_key.items() if own == project}
        outermost = {folder for folder in folders if not _lies_in(folder, folders)}
        roots = outermost | {found[0] for folder in (*folders, path) if (found := _WORKTREE_ROOT.match(folder))}
        own_root = max((root for root in roots if path.startswith(f"{root}/")), key=len, default=None)
        return sorted({root + path.removeprefix(own_root) for root in roots}) if own_root else [path]


def repository_name(url: str) -> str:
    """The same for a repository's HTTPS and SSH addresses, and free of any password in them."""
    name = _URL_START.sub("", url.strip().lower()).rstrip("/").removesuffix(".git")
    return re.sub(r":(?:\d+/|/)?", "/", name, count=1)


def _without_worktree(cwd: str) -> str:
    """An agent's folder of worktrees in a home holds those of many projects, so it names none."""
    folder = paths.normalize(cwd)
    found = _WORKTREE_ROOT.match(folder)
    return found[1] if found and not _HOME.fullmatch(found[1]) else folder


def _lies_in(folder: str, others: set[str]) -> bool:
    parts = folder.split("/")
    return any("/".join(parts[:n]) in others for n in range(1, len(parts)))


def _main_folder(repository: str, folders: list[str], sessions: Counter[str]) -> str:
    """Of the outermost folders: no hidden one, then one named like the repository, then the most used."""
    name = repository.rpartition("/")[2]
    known = set(folders)

    def rank(folder: str) -> tuple[bool, bool, bool, int, int, str]:
        unlike = paths.last_segment(folder).lower() != name
        return _lies_in(folder, known), "/." in folder, unlike, -sessions[folder], len(folder), folder

    return min(folders, key=rank)
