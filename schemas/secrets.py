"""This module masks likely secrets: keys of a known shape, and values that their surroundings call a secret."""

import re
import string
from collections.abc import Iterable, Iterator

from .patterns import regex

MASK = "[masked]"
# No match is longer, so a stream is safe to pass on up to this far before its end.
_REACH = 16 << 10
# Patterns see the text in lower case, and begin with a literal: a search for one runs many times faster.
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_KEY_PREFIXES = (
    r"sk-|sk_live_|sk_test_|rk_live_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|aiza|ya29\.|gocspx-|pypi-ag"
    r"|npm_(?![a-z]+_)|hf_(?![a-z]+_)|gsk_|xai-|dckr_pat_|do[por]_v1_|shpat_|sg\.[\w-]{16,32}\.|age-secret-key-"
)
_BARE = r"""[^\s"'`,;\\，。；]{4,1000}+"""
# A title is cut at `…`, which may fall inside a key.
_KEYS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?:{_KEY_PREFIXES})(?:[\w-]{{16,1000}}|[\w-]{{1,16}}(?=…))",
        r"a[ks]ia(?:[a-z2-7]{16}\b|[a-z2-7]{1,16}(?=…))",
        r"eyj(?<![\w-]eyj)[\w-]{8,4000}+\.[\w-]{8,8000}+\.[\w-]{0,2000}",
    )
]
# The group is the secret.
_IN_CONTEXT = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"-----begin[a-z ]{0,30} private key(?: block)?-----\s?((?:(?!-----end)[\w\s+/=:,\\→…-]){16,12000})",
        r"://[^\s:/@]{0,200}+:(?![$<{%])([^\s/]{1,200})@",
        r"://([0-9a-f]{32})(?::[0-9a-f]{32})?@",
        r"""auth(?<="auth)\\?" ?: ?\\?"([\w+/=]{12,2000})""",
        r"""sig(?<=[?&;]sig)(?:nature)?=([\w%+/=.~-]{12,2000})""",
        r"""x-(?:amz|goog)-signature=(\w{16,2000})""",
        r"""redis-cli (?:[^\n]{0,200}? )?(?:-a|--pass) ["']?(?!\$)([^\s"']{3,200})""",
        r"""default\s{1,20}login \S{1,200}\s{1,20}password (?![$<{])([^\s"\\]{3,500})""",
        r"""login [^\n|;&]{0,200}?(?<= )-p ["']?(?![-$<])([^\s"']{3,200})""",
        r"""sshpass -p ?["']?(?![$<])([^\s"']{3,200})""",
        r""" set \S{0,200}(?:secret_access_key|token|password) ["']?(?![$<]|[a-z]{1,9}(?!\S))([^\s"']{8,2000})""",
        r"""machine \S{1,200}\s{1,20}(?:login \S{1,200}\s{1,20})?password (?![$<{])([^\s"\\]{3,500})""",
        r"hooks\.slack\.com/services/([\w/-]{16,200})",
        r"discord\.com/api/webhooks/([\w/-]{16,200})",
        r"""authorization\\?["']?\s?[:=]\s?\\?["']?(?:[a-z]{3,10} )?([\w.~+/=-]{8,8000})""",
        r"bearer ((?=[a-z._-]{0,100}\d)[\w.~+/=-]{12,8000})",
        r"""cookie: ?([\w.-]{1,100}=[^\n"']{8,8000})""",
        r"""curl (?:[^\n]{0,500}? )?(?:-u|--user) ["']?[^\s:]{1,100}:(?!\$)([^\s"']{1,200})""",
        r"""mysql\w{0,10} [^\n]{0,200}?(?<= )-p["']?(?!\$)([^\s"']{3,200})""",
        rf"""--(?:[a-z]{{1,20}}-)?(?:password|token|secret|api-key) ["']?(?![-$<]|[a-z]{{1,9}}\b)({_BARE})""",
    )
]
_ASSIGNMENT = regex(
    r"(?:password|passwd|passphrase|_pass|_pwd|secret|token|credentials?|密码|密钥|口令|令牌|key(?:_base)?)"
    r"""\\?["']?[ \t]{0,20}(?P<sign>:=|=>|=(?!=)|:(?!:)|：| is |是)(?P<gap>[ \t]{0,20})"""
    r"""(?:\\?(?P<quote>["'`])(?![ ,)])(?P<quoted>(?>(?:(?!\\?(?P=quote))[^\n…]){4,1000}))(?!\n)"""
    rf"|(?P<bare>{_BARE}))",
    re.ASCII,
)
# Most things that are called a key are no secret. These words before it, or the name of a variable, make it one.
_KIND_OF_KEY = regex(r"(?:(?i:api|access|account|private|secret|signing|encryption|master|license)[_-]?|[A-Z]_)$")
_PLACEHOLDER = regex(r"\$[{(]|\$[A-Z_]+$|[<{]|%[s(]|\*+$|\.\.\.|\[masked")
_CODE = regex(
    r"[\w.]*[(\[<].*|[A-Za-z_]+(?:\??\.[A-Za-z_]+)+\W*|"
    r"(?i:none|null|true|false|undefined|string|bytes|bool(?:ean)?|number|required|optional|password|token|secret)\W*"
)
_WORD = regex(r"[A-Za-z_]+\W*|[^\x00-\x7f].*")


def masked(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the same text with its secrets masked, wherever the pieces were cut."""
    text, start = "", 0
    for piece in pieces:
        text += piece
        if len(text) - start > 8 * _REACH:
            done, end = _mask_between(text, start, len(text) - _REACH)
            yield done
            # What was passed on stays in sight, since it may name a secret that follows.
            text, start = text[end - _REACH :], _REACH
    yield _mask_between(text, start, len(text))[0]


def mask(text: str) -> str:
    return "".join(masked([text]))


def _mask_between(text: str, done: int, limit: int) -> tuple[str, int]:
    """Return the text up to `limit` masked, and where it ended: past `limit`, if a secret lay across that."""
    parts, begin = [], done
    for start, end in sorted(_secrets(text)):
        if start < limit and end > done:
            parts += [text[done:start], MASK] if start >= done or done == begin else []
            done = end
    return "".join([*parts, text[done:limit]]), max(done, limit)


def _secrets(text: str) -> Iterator[tuple[int, int]]:
    # str.lower() would change the length of some texts.
    lower = text.encode().translate(_LOWER).decode()
    for pattern in _KEYS:
        at = 0
        while match := pattern.search(lower, at):
            at = match.start() + 1
            before = lower[max(0, at - 3) : at - 1]
            # Not the end of another word, but `\n` in a JSON string is none.
            if not (before[-1:].isalnum() and before.isascii()) or before in ("\\n", "\\t"):
                yield match.span()
                at = match.end()
    for pattern in _IN_CONTEXT:
        yield from (match.span(1) for match in pattern.finditer(lower))
    at = 0
    while match := _ASSIGNMENT.search(lower, at):
        # A harmless value may hold another assignment, as in `key=a&token=b`.
        at = match.end("gap")
        if _states_secret(match, text):
            yield match.span("quoted" if match["quoted"] else "bare")
            at = match.end()


def _states_secret(match: re.Match[str], text: str) -> bool:
    """Tell whether an assignment states a secret. Code and prose name secrets far more often than they state them."""
    if match[0].startswith("key") and not _KIND_OF_KEY.search(text[max(0, match.start() - 12) : match.start()]):
        return False
    value = text[slice(*match.span("quoted" if match["quoted"] else "bare"))]
    if _PLACEHOLDER.match(value) or (match["bare"] and _CODE.fullmatch(value)):
        return False
    is_setting = match["sign"] in (":", "：") or (match["sign"] == "=" and not match["gap"])
    return bool(match["quoted"]) or is_setting or not _WORD.fullmatch(value)
