"""This module generates JSON Schemas from types, and writes long JSON in pieces."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec


def json_schema(shape: Any) -> dict[str, Any]:
    """Return a type's self-contained schema, with the object itself at the top, as MCP clients require."""
    schema = msgspec.json.schema(shape)
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        top = schema["$defs"].pop(name)
        if msgspec.json.encode(reference) in msgspec.json.encode([top, schema]):
            schema["$defs"][name] = top
        schema = top | (schema if schema["$defs"] else {})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def object_with_list(head: object, key: str, items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    """Yield as JSON the fields of a struct or dict, and last of them `key` with these items.

    Each item comes as JSON in pieces.
    """
    fields = {name: value for name, value in msgspec.to_builtins(head).items() if name != key}
    yield msgspec.json.encode(fields | {key: []}).removesuffix(b"]}")
    for n, item in enumerate(items):
        if n:
            yield b","
        yield from item
    yield b"]}"


def encoded(values: Iterable[object]) -> Iterator[list[bytes]]:
    """Encode values as items of one piece each."""
    return ([msgspec.json.encode(value)] for value in values)
