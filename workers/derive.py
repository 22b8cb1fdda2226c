"""The second half of a job: derive facts from what the archive holds beyond the session's checkpoint."""

import copy
from collections.abc import Iterable
from hashlib import sha256
from typing import BinaryIO

import msgspec
from msgspec import Struct

from ..engine.store import records
from ..engine.store.archive import SessionBytes
from ..engine.store.checkpoints import Checkpoints, Seen
from ..engine.store.content import SessionContent
from ..schemas.facts import Completeness, Eligibility, Kind, SourceState
from ..schemas.sources import LOG_ROLES, Job, Version, winners
from ..schemas.staging import Begin, End, write_frame
from ..schemas.sync import Drift
from .lines import Line, LineReader
from .providers.base import Adapter, Provider
from .recording import drift
from .recording.recorder import Recorder
from .recording.state import RecordingState

_ODD_SHAPE = (AttributeError, IndexError, KeyError, OverflowError, RecursionError, TypeError, ValueError)


class Progress(Struct, array_like=True):
    """How far one log has been read."""

    number: int
    size: int
    offset: int
    gap_at: int | None = None


class Checkpoint(Struct, array_like=True):
    recording: RecordingState
    adapter: msgspec.Raw
    logs: list[Progress] = []
    side_logs: list[Progress] = []
    attachments: dict[str, bytes] = {}


class Derivation:
    def __init__(
        self, job: Job, provider: Provider, held: SessionBytes, versions: list[Version], secret: bytes
    ) -> None:
        self._job, self._provider, self._held, self._secret = job, provider, held, secret
        self._versions, self._read = versions, winners(versions)
        self._logs = [version for version in self._read if version.role in LOG_ROLES]
        self._side_logs = [version for version in self._read if version.role == "side-log"]
        whole = [version for version in self._read if version.gap_at is None]
        self._attachments = {version.name: version for version in whole if version.role == "attachment"}
        self._windowed = len(whole) < len(self._read)
        # What this run's records added to the session's counters and to its drift.
        self.counters: dict[str, int] = {}
        self.drift: list[Drift] = []

    def run(self, serial: int, checkpoints: Checkpoints, staging: BinaryIO) -> End:
        job, adapter_type = self._job, self._provider.adapter()
        extends, checkpoint = self._resume(checkpoints)
        write_frame(staging, Begin(job.session, extends))
        recording, content = checkpoint.recording, SessionContent(self._held)
        counted, drifted = dict(recording.facts.counters), copy.deepcopy(recording.drift)
        seen = Seen(job.session, None if extends is None else checkpoints)
        out = Recorder(job.session, job.provider, self._secret, recording, content, self._attachments, seen, staging)
        state = (
            msgspec.msgpack.decode(checkpoint.adapter, type=adapter_type.State)
            if checkpoint.adapter
            else adapter_type.State()
        )
        adapter = adapter_type(out, state, job.native_id)
        self._read_lane(adapter, self._logs, checkpoint.logs, side=False)
        self._read_lane(adapter, self._side_logs, checkpoint.side_logs, side=True)
        partial = any(log.offset < log.size for log in checkpoint.logs[-1:])
        out.finish(more_to_read=partial)
        checkpoint.adapter = msgspec.Raw(msgspec.msgpack.encode(state))
        checkpoint.attachments = {name: _mark(version) for name, version in self._attachments.items()}
        end = self._end(serial, checkpoint, partial=partial)
        for note in (version for version in self._read if version.role == "note"):
            record = LineReader(self._held, note.number, 0, note.size, closed=True).whole(0, note.size)[3]
            end.facts.title = adapter.read_note(note.name, record or {}) or end.facts.title
        end.drift = drift.listed(recording.drift, job.provider, end.facts.client_version)
        write_frame(staging, end)
        self.drift = drift.listed(recording.drift, job.provider, end.facts.client_version, since=drifted)
        self.counters = {
            name: n - counted.get(name, 0) for name, n in end.facts.counters.items() if n > counted.get(name, 0)
        }
        return end

    def _resume(self, checkpoints: Checkpoints) -> tuple[int | None, Checkpoint]:
        if stored := checkpoints.of(self._job.session):
            checkpoint = msgspec.msgpack.decode(stored[1], type=Checkpoint)
            attachments = self._attachments
            if (
                _only_appended(checkpoint.logs, self._logs)
                and _only_appended(checkpoint.side_logs, self._side_logs)
                and all(
                    name in attachments and _mark(attachments[name]) == mark
                    for name, mark in checkpoint.attachments.items()
                )
                and not any(name in attachments for name in checkpoint.recording.wanted)
            ):
                return stored[0], checkpoint
        return None, Checkpoint(RecordingState(), msgspec.Raw())

    def _read_lane(self, adapter: Adapter, logs: list[Version], progress: list[Progress], *, side: bool) -> None:
        out = adapter.out
        for n in range(max(0, len(progress) - 1), len(logs)):
            log = logs[n]
            out.begin_source(log.number, side=side)
            if n == len(progress):
                progress.append(Progress(log.number, 0, 0))
                if not side:
                    adapter.begin_log(log.name)
                if log.gap_at is not None:
                    progress[n].offset = self._read_head(adapter, log.number, log.gap_at, side=side)
            start = progress[n].offset
            lines = reader = LineReader(self._held, log.number, start, log.size, closed=log is not logs[-1])
            if log.role == "document":
                lines = reader.document()
            _read_records(adapter, lines, side=side)
            progress[n] = Progress(log.number, log.size, reader.offset, log.gap_at)

    def _read_head(self, adapter: Adapter, source: int, gap_at: int, *, side: bool) -> int:
        """Reads a head window but for the line that its end cuts, and returns where the tail window starts."""
        _read_records(adapter, LineReader(self._held, source, 0, gap_at, closed=False), side=side)
        adapter.out.begin_record(gap_at, 0, 0, None)
        if side:
            adapter.out.placeholder("window-gap", Completeness.UNLOADED)
        else:
            adapter.out.gap()
            adapter.skip_gap()
        return gap_at

    def _end(self, serial: int, checkpoint: Checkpoint, *, partial: bool) -> End:
        logs, recording = self._logs, checkpoint.recording
        saved = msgspec.msgpack.encode(checkpoint)
        names = {log.name for log in logs}
        copies = [version for version in self._versions if version.name in names and not version.superseded]
        main = max(logs, key=lambda log: (log.form != "extract", log.name), default=None)
        if self._windowed:
            source_state = SourceState.WINDOWED
        elif main and not any(version.present for version in copies if version.name == main.name):
            source_state = SourceState.MISSING
        else:
            source_state = SourceState.PARTIAL if partial else SourceState.COMPLETE
        if recording.has_conversation or recording.turn:
            eligibility = Eligibility.ELIGIBLE
        else:
            eligibility = Eligibility.EMPTY if recording.facts.has_header or partial else Eligibility.UNKNOWN
        if main and main.host:
            recording.facts.extra = recording.facts.extra | self._provider.remote_extra(main.path)
        return End(
            provider=self._job.provider,
            native_id=self._job.native_id,
            serial=serial,
            facts=recording.facts,
            checkpoint=saved,
            digest=sha256(b"".join(version.digest for version in self._read)).digest(),
            host=(main and main.host) or None,
            file=main and main.path,
            duplicate_files=sorted({version.path for version in copies if version.present and version not in logs}),
            size=sum(log.file_size for log in logs),
            modified_at=max((log.modified_at for log in logs), default=0),
            drift=[],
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
        if out.lead:
            out.emit(Kind.PROVIDER_UNKNOWN, out.identity)


def _mark(attachment: Version) -> bytes:
    return attachment.digest[:8] + attachment.number.to_bytes(4)


def _only_appended(progress: list[Progress], logs: list[Version]) -> bool:
    """Whether the logs are those that were read, with more only at the very end."""
    return len(progress) <= len(logs) and all(
        (read.number, read.gap_at) == (log.number, log.gap_at)
        and (read.size == log.size or (read is progress[-1] and log.role != "document"))
        for read, log in zip(progress, logs, strict=False)
    )
