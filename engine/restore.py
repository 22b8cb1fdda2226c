"""Writes a session's files back from the archive. The one place that may write into an agent's folder."""

import os
import posixpath
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import zstandard

from ..schemas.agents import AGENTS, provider_named, session_name
from ..schemas.errors import BackloreError, NotFound, UsageError
from ..schemas.facts import Eligibility, Scope
from ..schemas.places import private_folder
from ..schemas.sources import LOCAL, LOG_ROLES, Version, winners
from .sessions import find_session
from .store.archive import SessionBytes
from .store.snapshot import Snapshot

# For a file from a folder that is not read now: the agent's own folder ends above the last of these.
_AGENT_FOLDER = re.compile(r".*(?=/(?:sessions|archived_sessions|tmp|memory(?=/projects/)|(?<!/memory/)projects)/)")
_MEMBERS = f"""
    SELECT id, provider, native_id, key, parent_key FROM sessions
    WHERE eligibility IN ({Eligibility.ELIGIBLE}, {Eligibility.EMPTY}, {Eligibility.UNKNOWN}) AND """

# present: a file is there that holds all of it. differs: another file is there, and stays.
Result = Literal["restored", "present", "differs"]


class Member(NamedTuple):
    """A session that has files. It may be one that no list shows, since its log was cut to nothing."""

    id: int
    provider: str
    native_id: str
    key: str
    parent_key: str | None

    @property
    def name(self) -> str:
        return session_name(self.provider, self.native_id)


class File(NamedTuple):
    owner: Member
    version: Version
    target: Path


def find_member(snapshot: Snapshot, name: str) -> Member:
    try:
        return _members(snapshot, "id = ?", find_session(snapshot, name).id)[0]
    except NotFound:
        agent, _, prefix = name.strip().rpartition(":")
        found = _members(snapshot, "instr(lower(native_id), lower(?)) = 1", prefix) if prefix else []
        found = [member for member in found if not agent or member.provider == provider_named(agent)]
        if len(found) != 1:
            raise
        return found[0]


def files_to_restore(
    snapshot: Snapshot, session: Member, roots: list[str], *, to: Path | None = None, number: int | None = None
) -> list[File]:
    """Where each file goes: back below one of its agent's `roots`, or below `to` as if that were one.

    `number` chooses an earlier version of one file. The session's own logs come last, so that its agent finds
    nothing until all is there.
    """
    files, folders = [], sorted(roots, key=len, reverse=True)
    for member in _family(snapshot, session):
        is_named = member == session
        held = snapshot.archive.versions(member.id)
        versions = _chosen(held, remote=to is not None, number=number if is_named else None)
        if is_named:
            _require_log(session, held, versions)
        for version in sorted(versions, key=lambda version: version.role not in LOG_ROLES):
            path = posixpath.normpath("/" + version.path.lstrip("/"))
            if to is None and not _folder_of(path, roots):
                raise BackloreError(
                    f"{version.path} lies in no folder that {AGENTS[member.provider].label} uses now.",
                    f"Choose one with --to, such as `backlore restore {session.name} --to {roots[0]}`.",
                )
            if (folder := _folder_of(path, folders)) is None:
                # The files after this one keep their places beside it.
                folders.append(folder := found[0] if (found := _AGENT_FOLDER.match(path)) else posixpath.dirname(path))
            files.append(File(member, version, Path(to or folder, path[len(folder) :].lstrip("/"))))
    return files[::-1]


def restore(snapshot: Snapshot, files: list[File]) -> Iterator[tuple[File, Result]]:
    """Each file appears whole or not at all, with the time of now: agents delete logs by their age."""
    # Below a session's own folder, a sync would take a draft for a side file.
    drafts = min((file.target.parent for file in files), key=lambda folder: len(folder.parts))
    for file in files:
        content = SessionBytes(snapshot.archive, file.owner.id).chunks(file.version.number, 0, file.version.size)
        if os.path.lexists(file.target):
            yield file, "present" if _begins_with(file, content) else "differs"
        else:
            yield file, "restored" if _create(file, content, drafts) else "differs"


def _members(snapshot: Snapshot, condition: str, value: object) -> list[Member]:
    return [Member(*row) for row in snapshot.rows(_MEMBERS + condition, (value,))]


def _family(snapshot: Snapshot, session: Member) -> list[Member]:
    """The session, its sub-agents at any depth, and the threads whose history a Codex fork only points to."""
    family = [session]
    for member in family:
        children = _members(snapshot, f"parent_key = ? AND scope = {Scope.SUBAGENT} ORDER BY id", member.key)
        family += [child for child in children if child not in family]
    fork = session
    while fork.provider == "codex" and (bases := _members(snapshot, "key = ?", fork.parent_key)):
        if (fork := bases[0]) in family or fork.provider != session.provider:
            break
        family.append(fork)
    return family


def _chosen(held: list[Version], *, remote: bool, number: int | None) -> list[Version]:
    """The fullest copy of each whole file. Copies of another rank are files of their own, like DSH's generations."""
    whole = [v for v in held if v.form != "extract" and v.gap_at is None and (remote or v.host == LOCAL)]
    by_rank = groupby(sorted(whole, key=lambda version: version.rank), lambda version: version.rank)
    chosen = [version for _, copies in by_rank for version in winners(list(copies))]
    if number is None:
        return chosen
    if not (wanted := next((version for version in whole if version.number == number), None)):
        raise UsageError(f"Version {number} is none that can be restored here.", "--list shows the versions.")
    return [wanted, *(v for v in chosen if (v.name, v.rank) != (wanted.name, wanted.rank))]


def _require_log(session: Member, held: list[Version], chosen: list[Version]) -> None:
    if any(version.role in LOG_ROLES for version in chosen):
        return
    logs = [version for version in held if version.role in LOG_ROLES and version.form != "extract"]
    if not logs:
        raise BackloreError(
            f"{session.name} has no file of its own: it was drawn from files that many sessions share.",
            f"`backlore export {session.name}` writes out what the store holds of it.",
        )
    host = logs[-1].host
    if all(version.gap_at is not None for version in logs if not version.superseded):
        raise BackloreError(
            f"Only the start and the end of {session.name} are held.",
            f"Fetch all of it with `backlore remote add {host} --full` and `backlore remote sync {host}`.",
        )
    raise UsageError(f"{session.name} is from {host}, where nothing is ever written.", "Choose a folder with --to.")


def _folder_of(path: str, folders: list[str]) -> str | None:
    return next((folder for folder in folders if path.startswith(folder.rstrip("/") + "/")), None)


def _create(file: File, content: Iterator[bytes], drafts: Path) -> bool:
    """False if another file took the place meanwhile."""
    for folder in (drafts, file.target.parent):
        for missing in reversed([path for path in (folder, *folder.parents) if not path.is_dir()]):
            private_folder(missing)
    draft = drafts / f".backlore-{os.urandom(8).hex()}.tmp"
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
            _write(file, content, out)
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


def _write(file: File, content: Iterator[bytes], out: BinaryIO) -> None:
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    if file.version.form != "zstd":
        out.writelines(content)
    elif file.owner.provider == "dsh":
        out.writelines(_line_frames(content, compressor, torn=not file.version.resume_at))
    else:
        frame = compressor.compressobj(file.version.size)
        out.writelines(map(frame.compress, content))
        out.write(frame.flush())


def _line_frames(content: Iterator[bytes], compressor: zstandard.ZstdCompressor, *, torn: bool) -> Iterator[bytes]:
    """As DSH writes them: the header in a frame of its own, then frames of whole lines."""
    frame, in_header, in_line = compressor.compressobj(), True, False
    for rest in content:
        while end := (rest.find(b"\n") if in_header else rest.rfind(b"\n")) + 1:
            yield frame.compress(rest[:end]) + frame.flush()
            frame, in_header, rest = compressor.compressobj(), False, rest[end:]
        in_line = bool(rest)
        yield frame.compress(rest)
    if in_line:
        # A frame that a crash tore stays open, since that is how DSH knows to cut off its half line.
        yield frame.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK if torn else zstandard.COMPRESSOBJ_FLUSH_FINISH)


def _begins_with(file: File, content: Iterator[bytes]) -> bool:
    if not file.target.is_file():
        return False
    with file.target.open("rb") as raw:
        is_zstd = file.version.form == "zstd"
        there = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True) if is_zstd else raw
        try:
            return all(there.read(len(chunk)) == chunk for chunk in content)
        except zstandard.ZstdError:
            return False
