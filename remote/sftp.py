"""This module implements the reading half of SFTP version 3, for many files at once.

paramiko's client waits a round trip for each step of each file: two minutes for 200 sessions on a distant host. Here
every step is sent for a whole group of files before its first reply is awaited. No request in this module writes.
"""

import errno
import os
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple, Protocol

import paramiko
from paramiko import Message, sftp

from ..schemas.errors import HostFailed
from ..schemas.sources import Span

# Every server takes reads of this size, and keeps this many files open.
_READ_BYTES = 32 << 10
_IN_FLIGHT = 64
IN_FLIGHT_BYTES = _IN_FLIGHT * _READ_BYTES
_LONGEST_REPLY = 1 << 20
_UNAWAITED = 0
_ERRNOS = {sftp.SFTP_NO_SUCH_FILE: errno.ENOENT, sftp.SFTP_PERMISSION_DENIED: errno.EACCES}
_RETRY = "Run `backlore remote sync` again; nothing was lost."

Request = tuple[int, bytes]


class Status(NamedTuple):
    size: int
    mode: int
    # Seconds since the epoch.
    modified: int


class EndOfFile(OSError):
    """A folder has no more entries, or a file is shorter than it was."""


class Channel(Protocol):
    """A channel carries bytes as a socket does, and raises TimeoutError when the host is silent for too long."""

    def sendall(self, data: bytes, /) -> None: ...

    def recv(self, size: int, /) -> bytes: ...

    def gettimeout(self) -> float | None: ...


class Sftp:
    """This client reads many paths at once.

    What fails for one path is returned in its place, as an OSError. A failure of the connection is raised.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel, self._numbers = channel, count(_UNAWAITED + 1)
        self._early: dict[int, tuple[int, Message]] = {}
        # In this one packet, the version stands where the others have their number.
        self._send((sftp.CMD_INIT, b""), 3)
        self._receive()

    def real_paths(self, paths: list[str]) -> list[str | OSError]:
        replies = self._exchange((sftp.CMD_REALPATH, _string(path)) for path in paths)
        return [reply if isinstance(reply, OSError) else next(_entries(reply))[0] for reply in replies]

    def statuses(self, paths: list[str]) -> list[Status | OSError]:
        """Return the status of each path, following links."""
        replies = self._exchange((sftp.CMD_STAT, _string(path)) for path in paths)
        return [reply if isinstance(reply, OSError) else _status(reply) for reply in replies]

    def listings(self, folders: list[str]) -> dict[str, dict[str, Status] | OSError]:
        """Return each folder's entries by name. Links are not followed."""
        entries: dict[str, dict[str, Status]] = {folder: {} for folder in folders}
        errors: dict[str, OSError] = {}
        for handles in self._opened(folders, sftp.CMD_OPENDIR, b"", errors):
            while unfinished := [folder for folder in handles if folder not in errors]:
                # Twice each, since most folders end at the second request.
                asked = [folder for folder in unfinished for _ in range(2)]
                replies = self._exchange((sftp.CMD_READDIR, handles[folder]) for folder in asked)
                for folder, reply in zip(asked, replies, strict=True):
                    if isinstance(reply, OSError):
                        errors.setdefault(folder, reply)
                    else:
                        entries[folder].update(entry for entry in _entries(reply) if entry[0] not in (".", ".."))
        return {name: entries[name] if isinstance(error, EndOfFile) else error for name, error in errors.items()}

    def read(self, wanted: dict[str, list[Span]]) -> Iterator[tuple[str, int, bytes | OSError]]:
        """Yield the wanted bytes in pieces, each with its path and its offset."""
        errors: dict[str, OSError] = {}
        for handles in self._opened(list(wanted), sftp.CMD_OPEN, struct.pack(">II", sftp.SFTP_FLAG_READ, 0), errors):
            replies = self._exchange(
                (sftp.CMD_READ, handles[path] + struct.pack(">QI", offset, size))
                for path, offset, size in _pieces(handles, wanted)
            )
            for (path, offset, size), reply in zip(_pieces(handles, wanted), replies, strict=True):
                data = reply if isinstance(reply, OSError) else reply.get_binary()
                yield path, offset, data if isinstance(data, OSError) or len(data) == size else EndOfFile()
        yield from ((path, 0, error) for path, error in errors.items())

    def _opened(
        self, paths: list[str], command: int, options: bytes, errors: dict[str, OSError]
    ) -> Iterator[dict[str, bytes]]:
        """Yield the handles of one group of paths after another. A group is closed when the next is asked for."""
        for start in range(0, len(paths), _IN_FLIGHT):
            group, handles = paths[start : start + _IN_FLIGHT], {}
            replies = self._exchange((command, _string(path) + options) for path in group)
            for path, reply in zip(group, replies, strict=True):
                if isinstance(reply, OSError):
                    errors[path] = reply
                else:
                    handles[path] = _string(reply.get_binary())
            yield handles
            for handle in handles.values():
                self._send((sftp.CMD_CLOSE, handle), _UNAWAITED)

    def _exchange(self, requests: Iterable[Request]) -> Iterator[Message | OSError]:
        """Send the requests, and yield the replies in the order of the requests."""
        awaited: deque[int] = deque()
        for request in requests:
            awaited.append(next(self._numbers))
            self._send(request, awaited[-1])
            if len(awaited) >= (_IN_FLIGHT if request[0] == sftp.CMD_READ else 2 * _IN_FLIGHT):
                yield self._reply(awaited.popleft())
        yield from map(self._reply, awaited)

    def _reply(self, number: int) -> Message | OSError:
        while number not in self._early:
            kind, message = self._receive()
            self._early[message.get_int()] = kind, message
        kind, message = self._early.pop(number)
        if kind != sftp.CMD_STATUS:
            return message
        code = message.get_int()
        if code in _ERRNOS:
            return OSError(_ERRNOS[code], os.strerror(_ERRNOS[code]))
        return EndOfFile() if code == sftp.SFTP_EOF else OSError(0, message.get_binary().decode(errors="replace"))

    def _send(self, request: Request, number: int) -> None:
        command, body = request
        try:
            self._channel.sendall(struct.pack(">IBI", len(body) + 5, command, number) + body)
        except (OSError, EOFError, paramiko.SSHException) as error:
            raise self._lost(error) from None

    def _receive(self) -> tuple[int, Message]:
        size, kind = struct.unpack(">IB", self._take(5))
        if size > _LONGEST_REPLY:
            next_step = "Make the shell's start-up files on the host print nothing when there is no terminal."
            raise HostFailed("It sent text where SFTP was expected.", next_step)
        return kind, Message(self._take(size - 1))

    def _take(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            try:
                more = self._channel.recv(size - len(data))
            except OSError as error:
                raise self._lost(error) from None
            if not more:
                raise self._lost(EOFError())
            data += more
        return data

    def _lost(self, cause: Exception) -> HostFailed:
        if isinstance(cause, TimeoutError):
            return HostFailed(f"It has not answered for {self._channel.gettimeout()} s.", _RETRY)
        return HostFailed("The connection was cut.", _RETRY)


def _pieces(paths: Iterable[str], wanted: dict[str, list[Span]]) -> Iterator[tuple[str, int, int]]:
    for path in paths:
        for start, end in wanted[path]:
            yield from ((path, offset, min(_READ_BYTES, end - offset)) for offset in range(start, end, _READ_BYTES))


def _string(value: str | bytes) -> bytes:
    data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return len(data).to_bytes(4) + data


def _entries(reply: Message) -> Iterator[tuple[str, Status]]:
    for _ in range(reply.get_int()):
        name, _as_ls_shows_it = reply.get_binary(), reply.get_binary()
        yield name.decode(errors="surrogateescape"), _status(reply)


def _status(reply: Message) -> Status:
    found = paramiko.SFTPAttributes._from_msg(reply)  # pyright: ignore[reportAttributeAccessIssue]
    return Status(found.st_size or 0, found.st_mode or 0, found.st_mtime or 0)
