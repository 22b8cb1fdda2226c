"""This module cuts a source into the archive's blocks, and reads them back before they are committed."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import chain
from typing import BinaryIO, NamedTuple

import zstandard

from ..engine.store.archive import LONGEST_BLOCK, Archive, Piece, SessionBytes, decompress, id_range, placed_digest
from ..schemas.errors import BytesLost
from ..schemas.sources import Version
from ..schemas.staging import Extent, frame_at, write_frame

_LINES_MEASURED = 200
_REMEMBERED_DIGESTS = 8192
# Most sessions are smaller than this, and so are parsed without being read back.
_KEPT_BYTES = LONGEST_BLOCK
_compress = zstandard.ZstdCompressor(level=3, write_checksum=True).compress


class Cutting(NamedTuple):
    """A cutting ends each block between two sizes, after the first line whose length is a multiple of `step`.

    The cuts depend on the content alone. So appends give the blocks of one fresh read, and a rewritten file falls
    back into step with its earlier version and shares its blocks.
    """

    shortest: int
    longest: int
    step: int

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        waiting = bytearray()
        for chunk in chunks:
            waiting += chunk
            while len(waiting) >= self.longest:
                yield self._take_block(waiting)
        while waiting:
            yield self._take_block(waiting)

    def _take_block(self, waiting: bytearray) -> bytes:
        block = bytes(memoryview(waiting)[: self._block_end(waiting)])
        del waiting[: len(block)]
        return block

    def _block_end(self, data: bytearray) -> int:
        line = data.find(b"\n", self.shortest, self.longest)
        for _ in range(_LINES_MEASURED):
            if line < 0:
                return self.longest
            previous, line = line, data.find(b"\n", line + 1, self.longest)
            if line >= 0 and (line - previous) % self.step == 0:
                return line + 1
        # The same rule, in a form that is quicker for very many short lines.
        fitting = re.compile(rb"\n[^\n]{%d}(?:[^\n]{%d})*+\n" % (self.step - 1, self.step))
        found = fitting.search(data, line, self.longest) if line >= 0 else None
        return found.end() if found else self.longest


# A log repeats itself over long distances, so long blocks make it a third smaller. Longer ones gain little more,
# and each hit that is read unpacks a whole block.
_OF_GROWING = Cutting(448 << 10, LONGEST_BLOCK, 32)
# Each state of a source that is written anew costs the blocks in which it differs.
_OF_REWRITTEN = Cutting(48 << 10, 256 << 10, 8)


class StagedBytes(SessionBytes):
    """This view shows a session's bytes as they will be once the staging file is committed."""

    def __init__(self, archive: Archive, session: int, staging: BinaryIO, *, known: bool) -> None:
        super().__init__(archive, session)
        self._staging, self._known = staging, known
        self._first_block = (archive.last_block(session) if known else id_range(session)[0]) + 1
        self._frames = array("q")
        self._extents: dict[int, tuple[array[int], array[int]]] = {}
        self._blocks_by_digest: dict[bytes, int] = {}
        self._kept: dict[int, bytes] = {}
        self._room = _KEPT_BYTES

    def block_at(self, source: int, offset: int) -> tuple[int, bytes]:
        offsets, blocks = self._extents.get(source, ((), ()))
        if not (found := bisect_right(offsets, offset)):
            return super().block_at(source, offset)
        start, data = offsets[found - 1], self._block_data(blocks[found - 1])
        if offset >= start + len(data):
            raise BytesLost("A block was lost before it was imported.")
        return start, data

    def next_offset(self, source: int, offset: int) -> int | None:
        offsets, _ = self._extents.get(source, ((), ()))
        staged = offsets[found] if (found := bisect_right(offsets, offset)) < len(offsets) else None
        return min(filter(None, (staged, super().next_offset(source, offset))), default=None)

    def _block_data(self, block: int) -> bytes:
        if block in self._kept:
            return self._kept[block]
        if block < self._first_block:
            return self.archive.block(block)
        frame = frame_at(self._staging, self._frames[block - self._first_block])
        assert isinstance(frame, Extent)
        return decompress(frame.data)

    def append(self, version: Version, chunks: Iterator[bytes]) -> None:
        """Add to a version. Its last block is cut anew together with what follows."""
        first = next(chunks, b"")
        if not first:
            return
        digest = int.from_bytes(version.digest)
        if version.size:
            # After a last block that is lost, the new ones simply follow.
            with suppress(BytesLost):
                version.size, last = self.block_at(version.number, version.size - 1)
                digest ^= placed_digest(version.size, sha256(last).digest())
                first = last + first
        cutting = _OF_REWRITTEN if version.role == "document" or version.form == "extract" else _OF_GROWING
        for data in cutting.blocks(chain([first], chunks)):
            digest ^= placed_digest(version.size, self._stage(version.number, version.size, data))
            version.size += len(data)
        version.digest = digest.to_bytes(32)

    def copy(self, version: Version, pieces: Iterable[Piece]) -> None:
        """Give a new version the blocks that it has in another archive. What is lost there is lost here too."""
        for piece in pieces:
            if piece.data is not None:
                self._stage(version.number, piece.offset, piece.data)

    def _stage(self, number: int, offset: int, data: bytes) -> bytes:
        """Write a block to the staging file, and return its digest."""
        digest = sha256(data).digest()
        held = self._blocks_by_digest.get(digest) or (self._known and self.archive.block_with(self.session, digest))
        extent = Extent(number, offset, len(data), held or 0, digest, None)
        if not held:
            extent.block, extent.data = self._first_block + len(self._frames), _compress(data)
            self._frames.append(self._staging.tell())
            if len(self._blocks_by_digest) < _REMEMBERED_DIGESTS:
                self._blocks_by_digest[digest] = extent.block
            if len(data) <= self._room:
                self._kept[extent.block], self._room = data, self._room - len(data)
        write_frame(self._staging, extent)
        offsets, blocks = self._extents.setdefault(number, (array("q"), array("q")))
        offsets.append(offset)
        blocks.append(extent.block)
        return digest
