"""Canonical JSON (RFC 8785): sorted keys, no whitespace, numbers as ECMAScript writes them."""

import re
from typing import Any

import msgspec

sorted_json = msgspec.json.Encoder(order="sorted").encode
# msgspec differs from the RFC only in floats, and in the order of keys beyond the Basic Multilingual Plane.
_FLOAT = re.compile(rb"[0-9][.e][-+]?[0-9]+(?:[,}\]e]|$)")
_ASTRAL_KEY = re.compile(rb'[\xf0-\xf4][^"]*+":')


def canonical_json(value: Any) -> bytes:
    data = sorted_json(value)
    if _FLOAT.search(data) or (not data.isascii() and _ASTRAL_KEY.search(data)):
        return _spelled(value)
    return data


def _spelled(value: Any) -> bytes:
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return b"{%s}" % b",".join([sorted_json(key) + b":" + _spelled(value[key]) for key in keys])
    if isinstance(value, list):
        return b"[%s]" % b",".join([_spelled(item) for item in value])
    return _number(value).encode() if isinstance(value, float) else sorted_json(value)


def _number(value: float) -> str:
    if value == 0:
        return "0"
    mantissa, _, exponent = repr(value).partition("e")
    if not exponent:
        return mantissa.removesuffix(".0")
    sign, digits, power = "-" * (value < 0), mantissa.lstrip("-").replace(".", ""), int(exponent)
    if not -7 < power < 21:
        return f"{mantissa}e{power:+}"
    return sign + (digits.ljust(power + 1, "0") if power > 0 else "0." + "0" * (-power - 1) + digits)
