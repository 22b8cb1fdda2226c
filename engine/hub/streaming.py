"""JSON in pieces, for documents that grow with the store."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec


def object_with_list(fields: dict[str, Any], key: str, items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    """An object of these fields and a last one, which lists the items. Each item comes as JSON in pieces."""
    yield msgspec.json.encode(fields | {key: []}).removesuffix(b"]}")
    for n, item in enumerate(items):
        if n:
            yield b","
        yield from item
    yield b"]}"


def encoded(values: Iterable[object]) -> Iterator[list[bytes]]:
    """Values as items of one piece each."""
    return ([msgspec.json.encode(value)] for value in values)
