"""This module defines the messages between the coordinator and its processes, and sends them over pipes."""

import os
from collections.abc import Callable

import msgspec
from msgspec import Struct

from ..schemas.config import Config
from ..schemas.errors import BackloreError, EngineUnavailable
from ..schemas.sources import Job, Trouble
from ..workers.staged import STORE_FAULTS, Staged

# In a `Failed` that says why the process itself cannot go on.
NO_SESSION = 0


class Setup(Struct, tag=True):
    """The coordinator sends this first to every process."""

    places: list[str]
    # None if the jobs only archive.
    index: str | None
    config: Config


class TakeJob(Struct, tag=True):
    """The coordinator tells a worker to take the next job off the queue."""


class Commit(Struct, tag=True):
    batch: list[Staged]


class Took(Struct, tag=True):
    # None if the queue was empty.
    session: int | None


class Done(Struct, tag=True):
    staged: Staged


class Retrying(Struct, tag=True):
    """The job failed, and huey has put it back on the queue."""


class Failed(Struct, tag=True):
    session: int
    trouble: Trouble
    # Only its facts could not be committed.
    is_archived: bool = False

    def as_error(self) -> BackloreError:
        kind = next((kind for kind, code in STORE_FAULTS.items() if code == self.trouble.code), EngineUnavailable)
        return kind(self.trouble.problem)


class Committed(Struct, tag=True):
    failures: list[Failed]


# Is told how each job ended.
Report = Callable[[Job, Staged | Failed], object]
Message = Setup | TakeJob | Commit | Took | Done | Retrying | Failed | Committed
_decode = msgspec.msgpack.Decoder(Message).decode


def send(pipe: int, message: Message) -> None:
    data = msgspec.msgpack.encode(message)
    unsent = memoryview(len(data).to_bytes(4) + data)
    while unsent:
        unsent = unsent[os.write(pipe, unsent) :]


def receive(pipe: int) -> Message | None:
    """Return the next message, or None once the other end is gone."""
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
