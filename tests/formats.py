"""The generated JSON Schemas as validators."""

from functools import cache

from jsonschema import Draft202012Validator

from backlore.ops.formats import format_named
from backlore.schemas.json_text import json_schema


@cache
def validator(name):
    return Draft202012Validator(json_schema(format_named(name).shape))


def valid(response, name=None):
    """The response, once it has passed the schema of its format."""
    validator(name or response["format"]).validate(response)
    return response
