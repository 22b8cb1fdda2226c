"""This module manages the store's files: the archive, the secret, and the index's generations behind a pointer."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import apsw
import msgspec

from ...schemas import system, times
from ...schemas.errors import EngineUnavailable, NotIndexed, SecretMissing
from ...schemas.places import Places, private_folder, replacing
from ...schemas.sync import Outcome, Progress
from . import database, keys

ARCHIVE_VERSION = 2
INDEX_VERSION = 4
_SECRET_BYTES = 32


def current_index(places: Places) -> Path | None:
    """Return the generation that readers open. The file itself may be missing or damaged."""
    try:
        name = system.patiently(places.pointer.read_bytes).strip().decode(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return None
    return places.state / name if name.replace("-", "").replace(".", "").isalnum() else None


def no_index(places: Places) -> NotIndexed:
    """Return the error for a reader that finds no index."""
    if places.archive.exists():
        return NotIndexed("The store has no index, but the archive is there, and a sync makes one from it.")
    return NotIndexed("There is no store yet.")


def index_version(index: Path) -> int:
    with closing(database.connect(index)) as db:
        return db.pragma("user_version")


def is_current(places: Places) -> bool:
    """Tell whether the archive and the index are both there, and in this release's formats."""
    versions = ((places.archive, ARCHIVE_VERSION), (current_index(places), INDEX_VERSION))
    try:
        return all(file and file.exists() and index_version(file) == version for file, version in versions)
    except apsw.Error:
        return False


def index_is_of_earlier_release(places: Places) -> bool:
    """Tell whether the index is sound but must be rebuilt before this release can read it."""
    index = current_index(places)
    try:
        return index is not None and 0 < index_version(index) < INDEX_VERSION
    except apsw.Error:
        return False


def new_index(places: Places) -> Path:
    uuid = os.urandom(16).hex()
    index = places.state / f"index-{uuid}.db"
    database.create(index, "index.sql", INDEX_VERSION)
    with closing(database.connect(index, write=True)) as db:
        db.execute("INSERT INTO snapshot VALUES (?, 0, NULL)", (uuid,))
    return index


def publish(places: Places, index: Path) -> None:
    """Make a generation the current one. The pointer changes, since renaming a database under readers is unsafe."""
    with replacing(places.pointer) as pointer:
        pointer.write(index.name.encode())
    remove_other_generations(places)


def other_generations(places: Places) -> set[Path]:
    stems = {file.name.partition(".")[0] for file in store_files(places) if file.name.startswith("index-")}
    return {places.state / f"{stem}.db" for stem in stems} - {current_index(places)}


def remove_other_generations(places: Places) -> None:
    for index in other_generations(places):
        # On Windows a reader keeps its generation, until a later writer removes it.
        with system.unless_in_use():
            database.remove(index)


def require_closed(files: Iterable[Path]) -> None:
    """Raise before the first of these files is deleted or replaced, if the system would refuse one of them."""
    if held := next(filter(system.is_held_open, files), None):
        next_step = "Stop `backlore serve`, `backlore watch` and the agents that use Backlore, and try again."
        raise EngineUnavailable(f"Another program has {held} open, so Windows cannot remove it.", next_step)


def ensure_archive(places: Places) -> None:
    """Create the archive and the secret if there is no archive. The caller must hold the writer's lock."""
    private_folder(places.state)
    if not places.archive.exists():
        if not places.secret.exists():
            write_secret(places)
        database.create(places.archive, "archive.sql", ARCHIVE_VERSION)


def write_secret(places: Places, secret: bytes | None = None) -> None:
    with replacing(places.secret) as file:
        file.write(secret or os.urandom(_SECRET_BYTES))


def set_aside(places: Places, file: Path) -> Path:
    """Keep a database that is about to be replaced, with its write-ahead log, and returns where."""
    folder = private_folder(private_folder(places.set_aside) / times.utc_text(times.now()).replace(":", "-"))
    for part in (file, file.with_name(f"{file.name}-wal")):
        try:
            os.link(part, folder / part.name)
        except FileNotFoundError:
            continue
        except OSError:
            shutil.copy(part, folder)
    return folder / file.name


def read_secret(places: Places) -> bytes:
    try:
        secret = places.secret.read_bytes()
    except FileNotFoundError:
        raise SecretMissing("The store's origin secret is missing.") from None
    if len(secret) != _SECRET_BYTES:
        raise SecretMissing("The store's origin secret is damaged.", code="TS_INSIGHTS_ORIGIN_SECRET_INVALID")
    return secret


def read_last_sync(places: Places) -> Outcome | None:
    try:
        return msgspec.json.decode(places.last_sync.read_bytes(), type=Outcome)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write_last_sync(places: Places, outcome: Outcome) -> None:
    with replacing(places.last_sync, durable=False) as file:
        file.write(msgspec.json.encode(outcome))


def secret_epoch(places: Places) -> str:
    """Return a text that tells secrets apart, and gives none away."""
    return keys.keyed_digest(read_secret(places), "epoch")[:32]


def store_files(places: Places) -> list[Path]:
    """List the store's files in an order for deletion: the pointer first, the secret after all that needs it."""
    named = (places.pointer, places.archive, places.last_sync, places.filling, places.secret)
    try:
        files = sorted(places.state.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    stems = [re.escape(named[0].name), r"index-[0-9a-f]{32}\.db", *(re.escape(path.name) for path in named[1:])]
    patterns = [re.compile(rf"{stem}(-wal|-shm|(\.[0-9]+)?\.tmp)?") for stem in stems]
    return [file for pattern in patterns for file in files if pattern.fullmatch(file.name)]


def store_bytes(places: Places) -> int:
    return sum(map(file_bytes, store_files(places)))


def file_bytes(file: Path) -> int:
    """Return a file's size, or 0 if it is gone, as write-ahead logs come and go."""
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


class _Running(msgspec.Struct):
    pid: int
    progress: Progress


def _progress_file(places: Places) -> Path:
    return places.state / "progress.json"


def read_progress(places: Places) -> Progress | None:
    """Return the progress of a watcher's running sync, if any. It needs no index, so it works in the first sync."""
    try:
        running = msgspec.json.decode(_progress_file(places).read_bytes(), type=_Running)
    except (OSError, msgspec.DecodeError):
        return None
    # A watcher that was killed leaves its file behind.
    return running.progress if system.is_running(running.pid) else None


def write_progress(places: Places, progress: Progress) -> None:
    with replacing(_progress_file(places), durable=False) as file:
        file.write(msgspec.json.encode(_Running(os.getpid(), progress)))


def clear_progress(places: Places) -> None:
    system.patiently(lambda: _progress_file(places).unlink(missing_ok=True))
