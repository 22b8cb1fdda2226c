"""`error-signature@1`: what stays of an error's text when its ids, paths and numbers are taken out."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from hashlib import sha256

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UUID_MIDDLE = re.compile(r"-[0-9a-f]{4}-[0-9a-f]{4}-")
_HEX = re.compile(r"0x(?<!\w0x)[0-9a-f]+\b")
_PATH = re.compile(r"(?:[a-z]:[/\\]|/)[^\s:'\"`]*")
_SLASHED = re.compile(r"/[^\s:'\"`]*")
_NUMBER = re.compile(r"[0-9](?<!\w[0-9])[0-9]*\b")
_LONGEST_WORD = 1 << 20


def normalize_error(text: str) -> str:
    # The cheap tests spare most texts the patterns that must be tried at every character.
    text = unicodedata.normalize("NFC", text).lower()
    if _UUID_MIDDLE.search(text):
        text = _UUID.sub("<uuid>", text)
    text = _HEX.sub("<hex>", text)
    text = (_PATH if ":/" in text or ":\\" in text else _SLASHED).sub("<path>", text)
    return " ".join(_NUMBER.sub("<number>", text).split())


def error_signature(chunks: Iterable[bytes]) -> str:
    digest, separator = sha256(), b""
    for piece in _whole_words(chunks):
        if normalized := normalize_error(piece.decode()):
            digest.update(separator + normalized.encode())
            separator = b" "
    return digest.hexdigest()


def _whole_words(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """No rule reaches across white space, so a long text can be normalised piece by piece."""
    pending = b""
    for chunk in chunks:
        cut = max(pending.rfind(b" "), pending.rfind(b"\n"), 0) or (len(pending) > _LONGEST_WORD) * len(pending)
        if cut:
            yield pending[:cut]
        pending = pending[cut:] + chunk
    yield pending
