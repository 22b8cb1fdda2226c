"""This module compresses the index's long values that are read one at a time: turns' answers and checkpoints."""

import threading

import zstandard

from ...schemas.errors import StoreDamaged

_compress = zstandard.ZstdCompressor(level=1).compress


class _Decompressor(threading.local):
    """Each thread has its own decompressor, since one keeps state and works without the GIL."""

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_DECOMPRESSOR = _Decompressor()


def packed(data: bytes) -> bytes:
    return _compress(data)


def unpacked(data: bytes) -> bytes:
    return _DECOMPRESSOR.decompress(data)


def packed_text(text: str | None) -> str | bytes | None:
    """Compress a text, unless it is too short to gain by it."""
    return packed(text.encode()) if text and len(text) > 150 else text


def unpacked_text(value: str | bytes | None) -> str | None:
    try:
        return unpacked(value).decode() if isinstance(value, bytes) else value
    except (zstandard.ZstdError, UnicodeError):
        raise StoreDamaged("A file of the store is damaged.") from None
