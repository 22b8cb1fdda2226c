"""The store's files: the archive, the secret, and the generations of the index behind a pointer."""

import os
import re
import shutil
import sys
from pathlib import Path

import apsw
import msgspec

from ...schemas import times
from ...schemas.errors import EngineUnavailable, NotIndexed, SecretMissing
from ...schemas.places import Places, private_folder, replacing
from ...schemas.sync import Outcome, Progress
from . import database, keys

ARCHIVE_VERSION = 2
INDEX_VERSION = 2
_SECRET_BYTES = 32


def require_supported_platform() -> None:
    if sys.platform == "win32":
        raise EngineUnavailable("On Windows the store cannot be kept private.", "Run Backlore in WSL.")


def current_index(places: Places) -> Path | None:
    """The generation that readers open. The file itself may be missing or damaged."""
    try:
        name = places.pointer.read_bytes().strip().decode(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return None
    return places.state / name if name.replace("-", "").replace(".", "").isalnum() else None


def no_index(places: Places) -> NotIndexed:
    """Returns the error for a reader that finds no index."""
    if places.archive.exists():
        return NotIndexed("The store has no index, but the archive is there, and a sync makes one from it.")
    return NotIndexed("There is no store yet.")


def index_version(index: Path) -> int:
    db = database.connect(index)
    try:
        return db.pragma("user_version")
    finally:
        db.close()


def is_current(places: Places) -> bool:
    """Tells whether the archive and the index are both there, and in this release's formats."""
    versions = ((places.archive, ARCHIVE_VERSION), (current_index(places), INDEX_VERSION))
    try:
        return all(file and file.exists() and index_version(file) == version for file, version in versions)
    except apsw.Error:
        return False


def index_is_of_earlier_release(places: Places) -> bool:
    """Tells whether the index is sound but must be rebuilt before this release can read it."""
    index = current_index(places)
    try:
        return index is not None and 0 < index_version(index) < INDEX_VERSION
    except apsw.Error:
        return False


def new_index(places: Places) -> Path:
    uuid = os.urandom(16).hex()
    index = places.state / f"index-{uuid}.db"
    database.create(index, "index.sql", INDEX_VERSION)
    db = database.connect(index, write=True)
    db.execute("INSERT INTO snapshot VALUES (?, 0, NULL)", (uuid,))
    db.close()
    return index


def publish(places: Places, index: Path) -> None:
    """Renaming a database under its readers is not safe, so a generation is swapped in by its name."""
    with replacing(places.pointer) as pointer:
        pointer.write(index.name.encode())
    remove_other_generations(places)


def other_generations(places: Places) -> set[Path]:
    stems = {file.name.partition(".")[0] for file in store_files(places) if file.name.startswith("index-")}
    return {places.state / f"{stem}.db" for stem in stems} - {current_index(places)}


def remove_other_generations(places: Places) -> None:
    for index in other_generations(places):
        database.remove(index)


def ensure_archive(places: Places) -> None:
    """Only the holder of the writer's lock may call this."""
    private_folder(places.state)
    if not places.archive.exists():
        if not places.secret.exists():
            write_secret(places)
        database.create(places.archive, "archive.sql", ARCHIVE_VERSION)


def write_secret(places: Places, secret: bytes | None = None) -> None:
    with replacing(places.secret) as file:
        file.write(secret or os.urandom(_SECRET_BYTES))


def set_aside(places: Places, file: Path) -> Path:
    """Keeps a database that is about to be replaced, with its write-ahead log, and returns where."""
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
    """Tells secrets apart, and gives none away."""
    return keys.keyed_digest(read_secret(places), "epoch")[:32]


def store_files(places: Places) -> list[Path]:
    """In the order in which they can be deleted: the pointer first, and the secret after all that needs it."""
    named = (places.pointer, places.archive, places.last_sync, places.secret)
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
    """0 for one that is gone: write-ahead logs come and go."""
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


class _Running(msgspec.Struct):
    pid: int
    progress: Progress


def _file(places: Places) -> Path:
    return places.state / "progress.json"


def read_progress(places: Places) -> Progress | None:
    """None unless a watcher is syncing now. It needs no index, so it answers during the first sync too."""
    try:
        running = msgspec.json.decode(_file(places).read_bytes(), type=_Running)
    except (OSError, msgspec.DecodeError):
        return None
    # A watcher that was killed leaves its file behind.
    return running.progress if is_running(running.pid) else None


def is_running(pid: int) -> bool:
    """Whether it is a process of this user's."""
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return True


def write_progress(places: Places, progress: Progress) -> None:
    with replacing(_file(places), durable=False) as file:
        file.write(msgspec.json.encode(_Running(os.getpid(), progress)))


def clear_progress(places: Places) -> None:
    _file(places).unlink(missing_ok=True)
