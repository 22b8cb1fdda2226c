"""Canonical JSON (RFC 8785): sorted keys, no whitespace, numbers as ECMAScript writes them."""

from typing import Any

import msgspec

sorted_json = msgspec.json.Encoder(order="sorted").encode


def canonical_json(value: Any) -> bytes:
    return sorted_json(value) if _is_plain(value) else _spelled(value)


def _is_plain(value: Any) -> bool:
    """msgspec differs from the RFC only in floats, and in the order of keys beyond the Basic Multilingual Plane."""
    if type(value) is dict:
        if not (names := "".join(value)).isascii() and max(names) > "\uffff":
            return False
        value = value.values()
    elif type(value) is not list:
        return type(value) is not float
    for item in value:  # noqa: SIM110 (a generator would double the time)
        if type(item) is not str and type(item) is not int and not _is_plain(item):
            return False
    return True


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
