"""JSON Schemas, generated from the types that read and write each format."""

from typing import Any

import msgspec


def json_schema(shape: Any) -> dict[str, Any]:
    """Self-contained, with the object itself at the top, as MCP clients require."""
    schema = msgspec.json.schema(shape)
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        top = schema["$defs"].pop(name)
        if msgspec.json.encode(reference) in msgspec.json.encode([top, schema]):
            schema["$defs"][name] = top
        schema = top | (schema if schema["$defs"] else {})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
