"""This module makes public keys and digests: 64 hex digits each, and stable for as long as the source is."""

import hmac
import struct
from functools import lru_cache
from hashlib import blake2b, sha256
from typing import Any

import msgspec

from ...schemas import paths
from ...schemas.facts import POSITION_MASK, CapabilityKind

# A key within a session locates its row: a prefix of the session's key, the position, and a tag for what it names.
# Keys of one kind therefore sort by (session key, position), and SQL can spell them.
SESSION_PREFIX = 40
# Nearly every record is hashed, and a copy takes half the time of a new hash.
_SHORT_HASH, _SIGNED = blake2b(digest_size=8).copy, struct.Struct(">q").unpack
sorted_json = msgspec.json.Encoder(order="sorted").encode


def digest(domain: str, *parts: object) -> str:
    return sha256(_framed(domain, parts)).hexdigest()


def keyed_digest(secret: bytes, domain: str, *parts: object) -> str:
    return hmac.digest(secret, _framed(domain, parts), "sha256").hex()


def _framed(domain: str, parts: tuple[object, ...]) -> bytes:
    encoded = (part if isinstance(part, bytes) else str(part).encode() for part in (domain, *parts))
    return b"".join(len(part).to_bytes(4) + part for part in encoded)


def short_hash(text: str) -> int:
    """Hash an id that is compared only within one session, or between related ones."""
    hashed = _SHORT_HASH()
    hashed.update(text.encode())
    return _SIGNED(hashed.digest())[0]


def session_key(provider: str, native_id: str) -> str:
    return digest("session", provider, native_id.lower())


def project_key(secret: bytes, cwd: str) -> str:
    return keyed_digest(secret, "project", paths.normalize(cwd))


@lru_cache(maxsize=4096)
def capability_key(provider: str, kind: int, name: str | None) -> str | None:
    return None if name is None else digest("capability", provider, CapabilityKind.names[kind], name)


@lru_cache
def _tag(domain: str) -> str:
    return digest("key", domain)[:16]


def row_key(domain: str, session_key: str, position: int) -> str:
    """Return a row's key. `domain` is event, turn, use, correlation, chain, group, or a payload's kind."""
    return f"{session_key[:SESSION_PREFIX]}{position & POSITION_MASK:08x}{_tag(domain)}"


def row_key_sql(domain: str, position: str) -> str:
    """Return SQL for `row_key`, where `s` is the session. It is NULL if the position is."""
    spelled = f"printf('%.{SESSION_PREFIX}s%08x{_tag(domain)}', s.key, {position} & {POSITION_MASK})"
    return f"iif({position} IS NULL, NULL, {spelled})"


def split_row_key(domain: str, key: str) -> tuple[str, int] | None:
    """Return the session key's prefix and the position, or None if this is no key of that domain."""
    position = key[SESSION_PREFIX : SESSION_PREFIX + 8]
    if len(key) != 64 or not key.endswith(_tag(domain)) or position.strip("0123456789abcdef"):
        return None
    return key[:SESSION_PREFIX], int(position, 16)


def canonical_json(value: Any) -> bytes:
    return sorted_json(value) if _is_plain(value) else _spelled(value)


def _is_plain(value: Any) -> bool:
    """Tell whether msgspec encodes a value canonically.

    It differs from the RFC only in floats, and in the order of keys beyond the Basic Multilingual Plane.
    """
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
    sign, digits, power = "-" if value < 0 else "", mantissa.lstrip("-").replace(".", ""), int(exponent)
    if not -7 < power < 21:
        return f"{mantissa}e{power:+}"
    return sign + (digits.ljust(power + 1, "0") if power > 0 else "0." + "0" * (-power - 1) + digits)
