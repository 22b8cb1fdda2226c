"""This module writes files back from the archive. It is the one place that may write into an agent's folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..engine.store.archive import Archive, HeldSession, SessionBytes
from ..schemas.errors import BackloreError, BytesLost
from ..schemas.places import private_folder
from ..schemas.sources import Version
from ..workers.providers import PROVIDERS
from ..workers.streams import stream_of

# present: a file is there that holds all of it. shorter: a later state of it is there, which lacks some of it.
# differs: another file is there. damaged and windows: only a part of it is held.
Result = Literal["restored", "present", "shorter", "differs", "damaged", "windows"]
PARTIAL_SUFFIX = ".partial"


class File(NamedTuple):
    owner: HeldSession
    version: Version
    target: Path


def write_back(archive: Archive, files: list[File], *, keep_partial: bool) -> Iterator[tuple[File, Result]]:
    """Write each file whole or not at all, dated now, because agents delete logs by their age.

    With `keep_partial`, what is held of a file that is not whole is written under a name that no agent reads.
    """
    for file in files:
        # Below a session's own folder, a sync would take a draft for a side file.
        drafts = files[-1].target.parent
        if os.path.lexists(file.target):
            yield file, _compared(archive, file)
            continue
        result: Result = "windows"
        if file.version.gap_at is None:
            try:
                result = "restored" if _create(file, _whole(archive, file), drafts) else "differs"
            except BytesLost:
                result = "damaged"
        if result in ("windows", "damaged") and keep_partial:
            file = file._replace(target=file.target.with_name(file.target.name + PARTIAL_SUFFIX))
            _create(file._replace(version=replace(file.version, form="plain")), _readable(archive, file), drafts)
        yield file, result


def _whole(archive: Archive, file: File) -> Iterator[bytes]:
    """Yield a version's bytes, and raise `BytesLost` unless they prove to be those that were archived."""
    for piece in archive.pieces(file.owner.id, file.version):
        if piece.data is None:
            raise BytesLost(f"A part of {file.version.path} is damaged in the archive.")
        yield piece.data


def _readable(archive: Archive, file: File) -> Iterator[bytes]:
    """Yield what is held, with a line break wherever something is missing, so that no two lines run together."""
    gap_at = file.version.gap_at
    for offset, length, data, *_ in archive.pieces(file.owner.id, file.version):
        if data is not None and gap_at is not None and offset < gap_at <= offset + length:
            yield from (data[: gap_at - offset], b"\n", data[gap_at - offset :])
        else:
            yield b"\n" if data is None else data


def _compared(archive: Archive, file: File) -> Result:
    held = SessionBytes(archive, file.owner.id)
    if _begins_with(held, file.target, file.version):
        return "present"
    later = (v for v in archive.versions(file.owner.id) if v.place == file.version.place and not v.superseded)
    is_shorter = file.version.superseded and any(_begins_with(held, file.target, v) for v in later)
    return "shorter" if is_shorter else "differs"


def _begins_with(held: SessionBytes, path: Path, version: Version) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as there:
            return held.beyond(version, stream_of(there, version.form)) is not None
    except BackloreError:
        return False


def _create(file: File, content: Iterator[bytes], drafts: Path) -> bool:
    """Write the file through a draft. Return False if another file took its place meanwhile."""
    for folder in (drafts, file.target.parent):
        for missing in reversed([path for path in (folder, *folder.parents) if not path.is_dir()]):
            private_folder(missing)
    draft = drafts / f".backlore-{os.urandom(8).hex()}.tmp"
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
            is_packed = file.version.form == "zstd"
            out.writelines(PROVIDERS[file.owner.provider].packed(content, file.version) if is_packed else content)
            out.flush()
            os.fsync(out.fileno())
        _move_without_replacing(draft, file.target)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True


def _move_without_replacing(draft: Path, target: Path) -> None:
    try:
        os.link(draft, target)
    except FileExistsError:
        raise
    except OSError:
        # A file system without hard links. The name is claimed first.
        target.touch(0o600, exist_ok=False)
        try:
            draft.replace(target)
        except OSError:
            target.unlink()
            raise
