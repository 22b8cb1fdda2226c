"""JSON in pieces, for documents that grow with the store."""

from collections.abc import Iterable, Iterator

import msgspec


def object_with_list(head: object, key: str, items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    """The fields of a struct or dict, and last of them `key` with these items. Each item comes as JSON in pieces."""
    fields = {name: value for name, value in msgspec.to_builtins(head).items() if name != key}
    yield msgspec.json.encode(fields | {key: []}).removesuffix(b"]}")
    for n, item in enumerate(items):
        if n:
            yield b","
        yield from item
    yield b"]}"


def encoded(values: Iterable[object]) -> Iterator[list[bytes]]:
    """Values as items of one piece each."""
    return ([msgspec.json.encode(value)] for value in values)
