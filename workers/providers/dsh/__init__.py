"""This package finds the logs of DeepSeek Harness. A session's folder may hold several generations of its log."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

import zstandard

from ....schemas.disk import FileInfo
from ....schemas.sources import Source, Version
from ..base import Home, Provider, Search

_LOG = re.compile(r"session(?:\.v(?P<generation>[0-9]{1,6}))?\.jsonl(?:\.zstd)?")
_ID = re.compile(r"[\w.:-]{1,200}")


class Dsh(Provider):
    resume = ("dsh", "--profile", "tui", "--resume")
    resume_note = "This needs DSH's terminal profile. Without it, open the session in `dsh web`."
    is_read_over_ssh = True

    def roots(self, home: Home) -> list[str]:
        return [home.environment.get("DSH_HOME") or f"{home.folder}/.dsh"]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            # By their folders.
            sessions: dict[str, str] = {}
            others: list[FileInfo] = []
            for info in search.disk.walk(f"{root}/sessions"):
                *_, folder, name = info.path.split("/")
                if info.size and (log := _LOG.fullmatch(name)):
                    session = search.known_session(info) or search.header(info).get("id")
                    session = session if type(session) is str and _ID.fullmatch(session) else folder
                    # A later generation repeats all of the one before.
                    yield search.file(info, session, "log", rank=int(log["generation"] or 0))
                    sessions[info.path.rpartition("/")[0]] = session
                elif info.size and not name.endswith((".lock", ".tmp")):
                    others.append(info)
            for info in others:
                if folder := next((str(up) for up in PurePosixPath(info.path).parents if str(up) in sessions), None):
                    yield search.file(info, sessions[folder], info.path[len(folder) + 1 :], "extra")

    def packed(self, content: Iterator[bytes], version: Version) -> Iterator[bytes]:
        """Compress a log as DSH does: the header in a frame of its own, and then frames of whole lines."""
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        frame, in_header, in_line = compressor.compressobj(), True, False
        for rest in content:
            while end := (rest.find(b"\n") if in_header else rest.rfind(b"\n")) + 1:
                yield frame.compress(rest[:end]) + frame.flush()
                frame, in_header, rest = compressor.compressobj(), False, rest[end:]
            in_line = bool(rest)
            yield frame.compress(rest)
        if in_line:
            # A frame that a crash tore stays open, since that is how DSH knows to cut off its half line.
            yield frame.flush(
                zstandard.COMPRESSOBJ_FLUSH_FINISH if version.resume_at else zstandard.COMPRESSOBJ_FLUSH_BLOCK
            )


PROVIDER = Dsh()
