"""This module generates JSON Schemas from types, and writes long JSON in pieces."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


def json_schema(shape: Any) -> dict[str, Any]:
    """Return a type's self-contained schema, with the object itself at the top, as MCP clients require."""
    schema = msgspec.json.schema(shape)
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        top = schema["$defs"].pop(name)
        if msgspec.json.encode(reference) in msgspec.json.encode([top, schema]):
            schema["$defs"][name] = top
        schema = top | (schema if schema["$defs"] else {})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_with_types(schema)}


def _with_types(node: Any, definitions: dict[str, Any] | None = None) -> Any:
    """Return the same schema with a `type` in every node, since one MCP client refuses any that lacks it."""
    if type(node) is not dict:
        return node
    definitions, typed = definitions or node.get("$defs", {}), dict(node)
    for key, inner in node.items():
        if key in ("properties", "$defs"):
            typed[key] = {name: _with_types(one, definitions) for name, one in inner.items()}
        elif key in ("items", "additionalProperties", "propertyNames", "anyOf", "oneOf", "prefixItems"):
            is_list = type(inner) is list
            typed[key] = (
                [_with_types(one, definitions) for one in inner] if is_list else _with_types(inner, definitions)
            )
    types = _types_of(node, definitions or {})
    return typed | {"type": types[0] if len(types) == 1 else types}


def _types_of(node: dict[str, Any], definitions: dict[str, Any]) -> list[str]:
    if "type" in node:
        return node["type"] if type(node["type"]) is list else [node["type"]]
    choices = [definitions[node["$ref"].rpartition("/")[2]]] if "$ref" in node else node.get("anyOf", node.get("oneOf"))
    values = [node["const"]] if "const" in node else node.get("enum", ())
    named = [name for choice in choices or () for name in _types_of(choice, definitions)]
    return list(dict.fromkeys(named or [_JSON_TYPES[type(value)] for value in values] or _JSON_TYPES.values()))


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
