"""This module finds each model's tariff, and keeps it in a memo: loading the price list takes longer than a report."""

import os
from contextlib import suppress
from threading import Lock
from zlib import crc32

import msgspec

from ...schemas.config import load_config
from ...schemas.places import Places, replacing
from . import price_list
from .tariffs import Tariff

# A server's threads would share one draft of the memo.
_WRITING = Lock()


class _Memo(msgspec.Struct):
    edition: str
    # By the model, its billing terms and its price in config.toml, as JSON.
    tariffs: dict[str, Tariff | None] = {}


class _Sealed(msgspec.Struct):
    """A memo is kept with its checksum, since a changed digit would give a wrong figure."""

    checksum: int
    memo: msgspec.Raw


class Prices:
    def __init__(self, places: Places) -> None:
        self._file = places.discovery / "prices.json"
        self._configured = {name.strip().lower(): price for name, price in reversed(load_config(places).prices.items())}
        self._memo = _Memo(_edition())
        with suppress(OSError, ValueError, msgspec.DecodeError):
            sealed = msgspec.json.decode(self._file.read_bytes(), type=_Sealed)
            kept = msgspec.json.decode(sealed.memo, type=_Memo)
            if sealed.checksum == crc32(bytes(sealed.memo)) and kept.edition == self._memo.edition:
                self._memo = kept

    def tariff(self, model: str | None, billing: str | None) -> Tariff | None:
        """Return a model's rates on some billing terms, or None if none are known."""
        asked = (model, billing, self._configured.get((model or "").lower()))
        if (key := msgspec.json.encode(asked).decode()) not in self._memo.tariffs:
            self._memo.tariffs[key] = price_list.tariff_of(*asked)
            # A store that cannot be written does without the memo.
            with _WRITING, suppress(OSError), replacing(self._file, durable=False) as file:
                memo = msgspec.json.encode(self._memo)
                file.write(msgspec.json.encode(_Sealed(crc32(memo), msgspec.Raw(memo))))
        return self._memo.tariffs[key]


def _edition() -> str:
    """Return a text that changes with the price list, and with the rules that read it."""
    files = {path: os.stat(path) for path in (price_list.bundled_source(), price_list.__file__)}
    return ascii([(path, status.st_size, status.st_mtime_ns) for path, status in files.items()])
