"""Masks likely secrets: keys of a known shape, and values that their surroundings call a secret."""

import re
from collections.abc import Iterable, Iterator

MASK = "[masked]"
# No secret is longer, so a stream is safe to pass on up to this far before its end.
_REACH = 16 << 10
# A title is cut at `…`, which may fall inside a key.
_KEY_BODY = r"(?:[\w-]{16,1000}|[\w-]{1,16}(?=…))"
_PREFIXES = (
    r"sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|AIza|ya29\.|GOCSPX-|npm_(?!config|"
    r"package|lifecycle)|pypi-Ag|hf_|gsk_|xai-|dckr_pat_|do[por]_v1_|shp(?:at|ss)_|SG\.[\w-]{16,32}\.|AGE-SECRET-KEY-"
)
_NAME = (
    r"(?i:pass(?:word|wd|phrase)|[_.-]p(?:ass|wd)|secret|token|credentials?|_auth"
    r"|(?:api|access|account|private|secret|signing|encryption|master|license)[_-]?key(?:_base)?|(?-i:_KEY))"
    r"|密码|密钥|口令|令牌"
)
_BARE_VALUE = r"""[^\s"'`,;\\，。；]{4,1000}+"""
# The last group of each alternative is what gets masked.
_SECRET = re.compile(
    "|".join(
        [
            r"-----BEGIN[A-Z ]{0,30} PRIVATE KEY(?: BLOCK)?-----\s?((?:(?!-----END)[\w\s+/=:,\\→…-]){16,12000})",
            rf"\b((?:{_PREFIXES}){_KEY_BODY})",
            r"\b(A[KS]IA(?:[A-Z0-9]{16}\b|[A-Z0-9]{1,16}(?=…)))",
            r"\b(eyJ[\w-]{8,4000}+\.[\w-]{8,8000}+\.[\w-]{0,2000})",
            r"://[^\s:/@]{0,200}:(?![$<{%])([^\s/]{1,200})@",
            r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{16,200})",
            r"""(?i:authorization)\\?["']?\s?[:=]\s?\\?["']?(?:[A-Za-z]{3,10} )?([\w.~+/=-]{8,8000})""",
            r"\b(?i:bearer) ((?=[a-zA-Z._-]{0,100}\d)[\w.~+/=-]{12,8000})",
            r"""\b(?i:cookie): ?([\w.-]{1,100}=[^\n"']{8,8000})""",
            r"""\bcurl\b[^\n]{0,500}? (?:-u|--user) ["']?[^\s:]{1,100}:(?!\$)([^\s"']{1,200})""",
            r"""\bmysql\w{0,10} [^\n]{0,200}?(?<= )-p["']?(?!\$)([^\s"']{3,200})""",
            rf"""--(?:[a-z]{{1,20}}-)?(?:password|token|secret|api-key) ["']?(?![-$<])(?P<flag>{_BARE_VALUE})""",
            rf"""(?:{_NAME})\\?["']?[ \t]{{0,20}}(?P<sign>:=|=>|=(?!=)|:(?!:)|：| is |是)(?P<gap>[ \t]{{0,20}})"""
            rf"""(?:\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote))[^\n]){{4,1000}}+)|(?P<bare>{_BARE_VALUE}))""",
        ]
    ),
    re.ASCII,
)
_PLACEHOLDER = re.compile(r"\$[{(]|\$[A-Z_]+$|[<{]|%[s(]|\*+$|\.\.\.|\[masked")
_CODE = re.compile(
    r"[\w.]+[(\[<].*|[(\[].*|[A-Za-z_]+(?:\??\.[A-Za-z_]+)+\W*|"
    r"(?i:none|null|true|false|undefined|string|bytes|bool(?:ean)?|number|required|optional|password|token|secret)\W*"
)
_WORD = re.compile(r"[A-Za-z_]+\W*|[^\x00-\x7f].*")


def masked(pieces: Iterable[str]) -> Iterator[str]:
    """The same text with its secrets masked, wherever the pieces were cut."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) > 4 * _REACH:
            done, text = _mask_up_to(text, len(text) - _REACH)
            yield done
    yield _mask_up_to(text, len(text))[0]


def _mask_up_to(text: str, limit: int) -> tuple[str, str]:
    """The masked text as far as the matches that start before `limit`, and the rest."""
    parts, done, at = [], 0, 0
    while (match := _SECRET.search(text, at)) and match.start() < limit:
        start, end = match.span(match.lastindex or 0)
        if _is_secret(match):
            parts += [text[done:start], MASK]
            done = end
        # What proved harmless may still hold a key.
        at = max(done, start)
    end = max(done, limit)
    return "".join([*parts, text[done:end]]), text[end:]


def _is_secret(match: re.Match[str]) -> bool:
    """Code and prose name secrets far more often than they state them."""
    if match["flag"]:
        return not _WORD.fullmatch(match["flag"]) or len(match["flag"]) > 9
    if match["quoted"]:
        return not _PLACEHOLDER.match(match["quoted"])
    if not (value := match["bare"]):
        return True
    if _PLACEHOLDER.match(value) or _CODE.fullmatch(value):
        return False
    is_setting = match["sign"] in (":", "：") or (match["sign"] == "=" and not match["gap"])
    return is_setting or not _WORD.fullmatch(value)
