"""A backup is one SQLite file: a copy of the archive, with a table for the user's other files."""

from collections.abc import Mapping
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

import apsw

from ...schemas.errors import ArchiveDamaged
from . import database
from .archive import Archive, archive_errors


def write_backup_file(archive: Archive, files: Mapping[str, bytes], target: Path) -> None:
    """Fill `target`, which must be empty. The archive is copied as of one moment, while a sync may go on."""
    with archive_errors():
        archive.db.execute("VACUUM INTO ?", (str(target),))
    with closing(database.connect(target, write=True)) as db:
        db.pragma("journal_mode", "off")
        with database.transaction(db):
            db.execute("CREATE TABLE user_files (name TEXT NOT NULL, data BLOB NOT NULL, digest BLOB NOT NULL)")
            rows = [(name, data, _digest(name, data)) for name, data in files.items()]
            db.executemany("INSERT INTO user_files VALUES (?, ?, ?)", rows)


def user_files_in(backup: Path) -> tuple[dict[str, bytes], bool]:
    """Return a backup's other files by name, and whether all could be read. A bare archive has none."""
    files, is_whole = {}, False
    with suppress(ArchiveDamaged, apsw.Error), closing(Archive(backup)) as archive:
        has_table = list(archive.rows("SELECT 1 FROM sqlite_schema WHERE name = 'user_files'"))
        count = 0
        for name, data, digest in archive.rows("SELECT name, data, digest FROM user_files") if has_table else ():
            count += 1
            if type(name) is str and type(data) is bytes and _digest(name, data) == digest:
                files[name] = data
        is_whole = count == len(files)
    return files, is_whole


def is_backup(path: Path) -> bool:
    """Tell whether `backlore backup` wrote this file."""
    with suppress(ArchiveDamaged, apsw.Error), closing(Archive(path)) as archive:
        return bool(list(archive.rows("SELECT 1 FROM sqlite_schema WHERE name = 'user_files'")))
    return False


def _digest(name: str, data: bytes) -> bytes:
    return sha256(name.encode() + b"\0" + data).digest()
