"""This module says where Backlore keeps its files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from . import system


class Places(NamedTuple):
    state: Path
    config: Path
    hub: Path

    @classmethod
    def from_environment(cls, home: str | None = None) -> "Places":
        """Return the places that the environment selects. `home` takes the place of `$BACKLORE_HOME`."""
        hub = os.environ.get("DSH_AGENT_CONTEXT_HOME", "").strip()
        if home := (home or os.environ.get("BACKLORE_HOME", "")).strip():
            state = _absolute(home)
            return cls(state, state / "config.toml", _absolute(hub) if hub else state / "hub")
        return cls(*system.store_and_config(), _absolute(hub or "~/.dsh/agent-context"))

    @property
    def archive(self) -> Path:
        return self.state / "archive.db"

    @property
    def pointer(self) -> Path:
        """Return the file that names the index that readers open."""
        return self.state / "current"

    @property
    def secret(self) -> Path:
        return self.state / "origin-secret"

    @property
    def writer_lock(self) -> Path:
        return self.state / "writer.lock"

    @property
    def staging(self) -> Path:
        """Return the folder for the queue and the staging files of the running sync. It is empty between syncs."""
        return self.state / "staging"

    @property
    def discovery(self) -> Path:
        """Return the folder of memos that spare reading shared files and the price list again.

        They can be deleted at any time.
        """
        return self.state / "discovery"

    @property
    def standstill(self) -> Path:
        """Return the memo by which a sync can tell that it has nothing to do."""
        return self.discovery / "standstill.json"

    @property
    def set_aside(self) -> Path:
        """Return the folder that holds the files that a repair has replaced, until the user deletes them."""
        return self.state / "set-aside"

    @property
    def hooks(self) -> Path:
        """Return the folder in which hooks note what they told each session, and their troubles."""
        return self.state / "hooks"

    @property
    def board(self) -> Path:
        return self.hub / "shared.jsonl"

    @property
    def marks(self) -> Path:
        """Return the journal of the stars, tags and titles that the user gave to sessions."""
        return self.state / "marks.jsonl"

    @property
    def limits(self) -> Path:
        """Return the journal of the limits that an agent stated only to its status line."""
        return self.state / "limits.jsonl"

    @property
    def filling(self) -> Path:
        """Return the empty file that is there from the making of an index until it has this machine's sessions."""
        return self.state / "filling"

    @property
    def last_sync(self) -> Path:
        return self.state / "last-sync.json"


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def private_folder(folder: Path) -> Path:
    """Create a folder that only its owner can open, unless it exists, and return it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a private file that takes the place of `path` whole, or not at all."""
    temporary = private_folder(path.parent) / f"{path.name}.{os.getpid()}.tmp"
    try:
        with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        system.patiently(lambda: temporary.replace(path))
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        system.sync_folder(path.parent)


def from_here(path: str | os.PathLike[str]) -> str:
    """Make a path absolute if it starts at the current or the home folder. Any other may be a name, and stays."""
    typed = os.fspath(path)
    starts_here = typed in (".", "..") or system.slashed(typed).startswith(("./", "../", "~"))
    return system.slashed(os.path.abspath(os.path.expanduser(typed)) if starts_here else typed)
