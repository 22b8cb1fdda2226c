"""Projects as people think of them: a repository's worktrees and subfolders belong to its main folder."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from ..schemas import paths
from .sessions import project_keys
from .store.snapshot import VISIBLE, Snapshot

_URL_START = re.compile(r"^(?:[a-z+]+://)?(?:[^/@]*@)?")
# Agents put their worktrees here, inside the main folder.
_WORKTREE_INSIDE = re.compile(r"/(?:\.[\w-]+/worktrees|\.worktrees)/.*")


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
        self._folders: dict[str, str] = {}
        self._repositories: dict[str, str] = {}
        sessions = Counter[str]()
        for key, cwd, repository, count in snapshot.rows(f"""
            SELECT project_key, cwd, repository, count(*) FROM sessions s CROSS JOIN session_details d ON d.id = s.id
            WHERE {VISIBLE} AND cwd IS NOT NULL GROUP BY project_key, repository ORDER BY max(ended_at)"""):
            self._folders[key] = folder = _without_worktree(cwd)
            sessions[folder] += count
            if repository:
                self._repositories[folder] = repository_name(repository)
        folders = defaultdict[str, list[str]](list)
        for folder, repository in self._repositories.items():
            folders[repository].append(folder)
        self._main = {name: _main_folder(name, found, sessions) for name, found in folders.items()}
        self.by_key = {key: self.of(folder) for key, folder in self._folders.items()}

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


def repository_name(url: str) -> str:
    """The same for a repository's HTTPS and SSH addresses, and free of any password in them."""
    name = _URL_START.sub("", url.strip().lower()).rstrip("/").removesuffix(".git")
    return re.sub(r":(?:\d+/|/)?", "/", name, count=1)


def _without_worktree(cwd: str) -> str:
    """An agent's folder of worktrees in a home holds those of many projects, so it names none."""
    folder = paths.normalize(cwd)
    main = _WORKTREE_INSIDE.sub("", folder)
    return folder if re.fullmatch(r"(?:\w:)?(?:/root|/(?:home|Users)/[^/]+)?", main) else main


def _main_folder(repository: str, folders: list[str], sessions: Counter[str]) -> str:
    """Of the outermost folders: no hidden one, then one named like the repository, then the most used."""
    name = repository.rpartition("/")[2]
    known = set(folders)

    def rank(folder: str) -> tuple[bool, bool, bool, int, int, str]:
        parts = folder.split("/")
        inner = any("/".join(parts[:n]) in known for n in range(1, len(parts)))
        return inner, "/." in folder, parts[-1].lower() != name, -sessions[folder], len(folder), folder

    return min(folders, key=rank)
