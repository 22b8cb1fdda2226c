"""What the coordinator and its processes say to each other, over their standard input and output."""

import os

import msgspec
from msgspec import Struct

from ..schemas.config import Config
from ..schemas.errors import BackloreError, DiskFull, EngineUnavailable, StoreDamaged
from ..schemas.sync import DISK_FULL, STORE_DAMAGED
from ..workers.staged import Staged

# In a `Failed` that says why the process itself cannot go on.
NO_SESSION = 0


class Setup(Struct, tag=True):
    """The first message to every process."""

    places: list[str]
    index: str
    config: Config


class TakeJob(Struct, tag=True):
    """To a worker: take the next job off the queue."""


class Commit(Struct, tag=True):
    batch: list[Staged]


class Took(Struct, tag=True):
    # None if the queue was empty.
    session: int | None


class Done(Struct, tag=True):
    staged: Staged


class Failed(Struct, tag=True):
    session: int
    code: str
    problem: str

    @classmethod
    def of(cls, session: int, error: Exception) -> "Failed":
        if isinstance(error, BackloreError):
            code = {DiskFull: DISK_FULL, StoreDamaged: STORE_DAMAGED}.get(type(error), error.code)
            return cls(session, code, error.problem)
        if isinstance(error, OSError):
            return cls(session, "store-unwritable", f"Its staging file cannot be written: {error.strerror}.")
        return cls(session, "internal-error", f"{type(error).__name__}: {error}"[:300])

    def as_error(self) -> BackloreError:
        return {DISK_FULL: DiskFull, STORE_DAMAGED: StoreDamaged}.get(self.code, EngineUnavailable)(self.problem)


class Committed(Struct, tag=True):
    failures: list[Failed]


Message = Setup | TakeJob | Commit | Took | Done | Failed | Committed
_decode = msgspec.msgpack.Decoder(Message).decode


def send(pipe: int, message: Message) -> None:
    data = msgspec.msgpack.encode(message)
    unsent = memoryview(len(data).to_bytes(4) + data)
    while unsent:
        unsent = unsent[os.write(pipe, unsent) :]


def receive(pipe: int) -> Message | None:
    """None once the other end is gone."""
    size = _read(pipe, 4)
    data = size and _read(pipe, int.from_bytes(size))
    return _decode(data) if data else None


def _read(pipe: int, size: int) -> bytes | None:
    data = b""
    while len(data) < size:
        if not (more := os.read(pipe, size - len(data))):
            return None
        data += more
    return data
