"""The second half of a job derives facts from what the archive holds beyond the session's checkpoint."""

import copy
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..engine.store import records
from ..engine.store.archive import SessionBytes
from ..engine.store.checkpoints import Checkpoints, Seen
from ..engine.store.content import SessionContent
from ..engine.store.packing import packed, unpacked
from ..schemas.errors import SessionTooLarge
from ..schemas.facts import Completeness, Eligibility, Kind, SourceState
from ..schemas.sources import HEAD_BYTES, LOG_ROLES, Job, Version, by_name
from ..schemas.staging import Begin, End, write_frame
from ..schemas.sync import Drift
from .history import History, Part, history_of, lines_of
from .lines import Line, LineReader
from .providers.base import NOTE_TEXT, Adapter, Provider, Record
from .recording import drift
from .recording.recorder import Recorder
from .recording.state import RecordingState
from .streams import TOO_EXPANSIVE

_READ_AS_LINES = (*LOG_ROLES, "side-log")
_ODD_SHAPE = (AttributeError, IndexError, KeyError, OverflowError, RecursionError, TypeError, ValueError)


class Checkpoint(Struct, array_like=True):
    """A checkpoint holds all that is needed to go on reading after an append."""

    recording: RecordingState
    adapter: msgspec.Raw
    # The parts that have been read, each with the offset at which reading it ended.
    logs: list[tuple[Part, int]] = []
    side_logs: list[tuple[Part, int]] = []
    attachments: dict[str, bytes] = {}
    # A digest of what the adapter took from the notes before it read the logs.
    premises: bytes = b""


class Derivation:
    """A derivation runs an adapter over one session's archived records."""

    def __init__(
        self, job: Job, provider: Provider, held: SessionBytes, versions: list[Version], secret: bytes
    ) -> None:
        self._job, self._provider, self._held, self._secret = job, provider, held, secret
        self._versions = {version.number: version for version in versions}
        self._files = [group for group in by_name(versions) if group[0].role != "extra"]
        self._followed = [group[0] for group in self._files]
        # Of a side file that was emptied, the text that it had is read.
        filled = [next((version for version in group if version.size), group[0]) for group in self._files]
        self._attachments = {v.name: v for v in filled if v.role == "attachment" and v.gap_at is None}
        self._histories: list[History] = []
        # What this run's records added to the session's counters and to its drift.
        self.counters: dict[str, int] = {}
        self.drift: list[Drift] = []

    def require_within(self, limit: int) -> None:
        """Raise `SessionTooLarge` unless the session's files can be unpacked, and hold at most so many bytes."""
        if any(version.form == "raw" for version in self._followed):
            raise SessionTooLarge(TOO_EXPANSIVE)
        if (size := sum(version.size for version in self._followed)) > limit:
            raise SessionTooLarge(f"It has {size:,} bytes, which is more than max_session_bytes.")

    def run(self, serial: int, checkpoints: Checkpoints | None, staging: BinaryIO) -> End:
        """Stage the session's new facts. Without `checkpoints`, start from the first record."""
        job, self._held.reads_past_damage = self._job, True
        self._histories = [
            history_of(group, self._held, self._provider) for group in self._files if group[0].role in _READ_AS_LINES
        ]
        logs, side_logs = (self._parts(roles) for roles in (LOG_ROLES, ("side-log",)))
        extends, checkpoint = self._resume(checkpoints, logs, side_logs)
        write_frame(staging, Begin(job.session, extends))
        recording = checkpoint.recording
        counted, drifted = dict(recording.facts.counters), copy.deepcopy(recording.drift)
        adapter = self._adapter(checkpoint, Seen(job.session, None if extends is None else checkpoints), staging)
        self._read_lane(adapter, logs, checkpoint.logs, side=False)
        self._read_lane(adapter, side_logs, checkpoint.side_logs, side=True)
        partial = any(offset < part.end for part, offset in checkpoint.logs[-1:])
        adapter.out.finish(more_to_read=partial)
        checkpoint.adapter = msgspec.Raw(msgspec.msgpack.encode(adapter.state))
        checkpoint.attachments = {name: _mark(version) for name, version in self._attachments.items()}
        checkpoint.premises = _digest(self._premises)
        end = self._end(serial, checkpoint, [*logs, *side_logs], partial=partial)
        for name, note in self._notes:
            end.facts.title = adapter.read_note(name, note) or end.facts.title
        end.drift = drift.listed(recording.drift, job.provider, end.facts.client_version)
        write_frame(staging, end)
        self.drift = drift.listed(recording.drift, job.provider, end.facts.client_version, since=drifted)
        self.counters = {
            name: n - counted.get(name, 0) for name, n in end.facts.counters.items() if n > counted.get(name, 0)
        }
        return end

    def folder_from_head(self, scratch: BinaryIO) -> str | None:
        """Return the folder of a session that cannot be read whole, if the start of its log tells it."""
        self._held.reads_past_damage = True
        heads = [
            Part(v.number, 0, min(v.size, HEAD_BYTES)) for v in self._followed if v.role == "log" and v.form != "raw"
        ]
        adapter = self._adapter(Checkpoint(RecordingState(), msgspec.Raw()), Seen(self._job.session, None), scratch)
        self._read_lane(adapter, heads[:1], [], side=False)
        return adapter.out.facts.cwd

    @cached_property
    def _notes(self) -> list[tuple[str, Record]]:
        return [(note.name, self._note(note)) for note in self._followed if note.role == "note"]

    @cached_property
    def _premises(self) -> Record:
        kind = self._provider.adapter()
        return {key: value for name, note in self._notes for key, value in kind.premises_in(name, note).items()}

    def _adapter(self, checkpoint: Checkpoint, seen: Seen, staging: BinaryIO) -> Adapter:
        job, kind, content = self._job, self._provider.adapter(), SessionContent(self._held)
        out = Recorder(
            job.session, job.provider, self._secret, checkpoint.recording, content, self._attachments, seen, staging
        )
        state = msgspec.msgpack.decode(checkpoint.adapter, type=kind.State) if checkpoint.adapter else kind.State()
        adapter = kind(out, state, job.native_id)
        adapter.premises = self._premises
        return adapter

    def _note(self, note: Version) -> Record:
        record = LineReader(self._held, note.number, 0, note.size, closed=True).whole(0, note.size)[3]
        if record is not None:
            return record
        head = b"".join(self._held.chunks(note.number, 0, min(note.size, HEAD_BYTES)))
        return {NOTE_TEXT: head.decode("utf-8-sig", "replace")}

    def _parts(self, roles: tuple[str, ...]) -> list[Part]:
        return [part for history in self._histories if history.followed.role in roles for part in history.parts]

    def _resume(
        self, checkpoints: Checkpoints | None, logs: list[Part], side_logs: list[Part]
    ) -> tuple[int | None, Checkpoint]:
        if checkpoints and not self._provider.adapter().is_replayed and (stored := checkpoints.of(self._job.session)):
            checkpoint = msgspec.msgpack.decode(unpacked(stored[1]), type=Checkpoint)
            attachments = self._attachments
            if (
                checkpoint.premises == _digest(self._premises)
                and self._only_appended(checkpoint.logs, logs)
                and self._only_appended(checkpoint.side_logs, side_logs)
                and all(
                    name in attachments and _mark(attachments[name]) == mark
                    for name, mark in checkpoint.attachments.items()
                )
                and not any(name in attachments for name in checkpoint.recording.wanted)
                and checkpoint.recording.file_time in (None, *(self._versions[p.number].modified_at for p in logs))
            ):
                return stored[0], checkpoint
        return None, Checkpoint(RecordingState(), msgspec.Raw())

    def _only_appended(self, progress: list[tuple[Part, int]], parts: list[Part]) -> bool:
        """Tell whether the parts are those that were read, with more only at the very end."""
        if not progress or len(progress) > len(parts):
            return not progress
        *earlier, last = (part for part, _ in progress)
        now = parts[len(earlier)]
        has_grown = now.end > last.end and self._versions[now.number].role != "document"
        return earlier == parts[: len(earlier)] and (last == now or (has_grown and replace(last, end=now.end) == now))

    def _read_lane(self, adapter: Adapter, parts: list[Part], progress: list[tuple[Part, int]], *, side: bool) -> None:
        out = adapter.out
        for n in range(max(0, len(progress) - 1), len(parts)):
            part, version = parts[n], self._versions[parts[n].number]
            out.begin_source(part.number, side=side)
            out.modified_at = version.modified_at
            if n == len(progress):
                progress.append((part, part.start))
                if not side and not (n and self._versions[parts[n - 1].number].name == version.name):
                    adapter.begin_log(version.name)
            if adapter.is_replayed:
                reader, lines = adapter.replay(self._held, version, part)
            else:
                reader, lines = lines_of(self._held, version, part, progress[n][1], closed=n + 1 < len(parts))
            _read_records(adapter, lines, side=side)
            progress[n] = (part, reader.offset)
            if part.ends_at_gap:
                out.begin_record(part.end, 0, 0, None)
                if side:
                    out.placeholder("window-gap", Completeness.UNLOADED)
                else:
                    out.gap()
                    adapter.skip_gap()

    def _edited_versions(self) -> Iterator[int]:
        """Yield the versions that hold text which an edit removed.

        An agent never changes a tool's saved output, so another version of that is a person's edit.
        """
        yield from (number for history in self._histories for number in history.edited)
        for followed, *others in (group for group in self._files if group[0].role == "attachment"):
            for version in others if followed.form != "extract" else ():
                if not (version.is_live or self._held.is_start_of(version, followed)):
                    yield version.number

    def _end(self, serial: int, checkpoint: Checkpoint, parts: list[Part], *, partial: bool) -> End:
        logs, recording = [version for version in self._followed if version.role in LOG_ROLES], checkpoint.recording
        saved = packed(msgspec.msgpack.encode(checkpoint))
        copies = [version for group in self._files if group[0] in logs for version in group if version.is_live]
        main = max(logs, key=lambda log: (log.form != "extract", log.name), default=None)
        if any(version.gap_at is not None for version in self._followed):
            source_state = SourceState.WINDOWED
        elif main and not any(version.name == main.name for version in copies):
            source_state = SourceState.MISSING
        else:
            source_state = SourceState.PARTIAL if partial else SourceState.COMPLETE
        if recording.has_conversation or recording.turn:
            eligibility = Eligibility.ELIGIBLE
        else:
            eligibility = Eligibility.EMPTY if recording.facts.has_header or partial else Eligibility.UNKNOWN
        if main and main.host:
            recording.facts.extra = recording.facts.extra | self._provider.remote_extra(main.path)
        numbers = {part.number for part in parts} - {version.number for version in self._followed}
        others = [self._versions[number] for number in sorted(numbers)]
        return End(
            provider=self._job.provider,
            native_id=self._job.native_id,
            serial=serial,
            facts=recording.facts,
            checkpoint=saved,
            digest=sha256(b"".join(version.digest for version in (*self._followed, *others))).digest(),
            host=(main and main.host) or None,
            file=main and main.path,
            duplicate_files=sorted({version.path for version in copies if version not in logs}),
            size=sum(log.file_size for log in logs),
            modified_at=max((log.modified_at for log in logs), default=0),
            drift=[],
            is_cut=any(not version.is_live for version in others),
            edited_versions=sorted(self._edited_versions()),
            source_state=source_state,
            eligibility=eligibility,
        )


def _read_records(adapter: Adapter, lines: Iterable[Line], *, side: bool) -> None:
    out, read = adapter.out, adapter.read_side_log if side else adapter.read
    for offset, length, crc, record in lines:
        out.begin_record(offset, length, crc, record)
        if record is None:
            if length:
                out.placeholder("oversized-json-record" if length > records.RECORD_LIMIT else "invalid-json-record")
            continue
        try:
            read(record)
        except _ODD_SHAPE:
            out.count("unexpected-record-shape")
            out.unknown(f"{adapter.kind_of(record)} in a new shape", record)
        if out.awaits_first_event:
            out.emit(Kind.PROVIDER_UNKNOWN, out.identity)


def _digest(premises: Record) -> bytes:
    return sha256(msgspec.json.encode(premises)).digest()[:8] if premises else b""


def _mark(attachment: Version) -> bytes:
    return attachment.digest[:8] + attachment.number.to_bytes(4)
