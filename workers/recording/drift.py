"""This module counts the records that an adapter does not understand, so that users hear when a log's format has
changed.
"""

import re

from ...schemas.sync import Drift

# By client version, then by kind.
Counts = dict[str, dict[str, int]]

_MOST_KINDS, _MOST_VERSIONS = 20, 20
_OTHERS = "other kinds"
_CONTENT_KEY = re.compile(r"text|content|message|prompt|output|arguments|command|.*tokens", re.IGNORECASE)
# Two words, or a script that has no spaces. Ids, times and names of modes are neither.
_PROSE = re.compile(r"\w\s+\w|[^\x00-\u024f]")
_PATH = re.compile(r"/|[A-Za-z]:[\\/]")
_VALUES_READ = 2000


def holds_content(value: object) -> bool:
    """Tell whether a JSON value has anything that a person might miss: text, a call's input, or a count of tokens."""
    pending: list[tuple[str, object]] = [("", value)]
    for _ in range(_VALUES_READ):
        if not pending:
            return False
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif _is_content(key, value):
            return True
    return True


def _is_content(key: str, value: object) -> bool:
    if value and type(value) is not bool and _CONTENT_KEY.fullmatch(key):
        return True
    return isinstance(value, str) and not _PATH.match(value) and _PROSE.search(value, 0, 1000) is not None


def count(counts: Counts, client_version: str | None, kind: str) -> None:
    """Count one record of a kind. The number of names is bounded, since a log may make up any."""
    version = client_version or ""
    kinds = counts.setdefault(version if version in counts or len(counts) < _MOST_VERSIONS else "", {})
    kind = " ".join(kind[:100].replace("\0", " ").split())
    kind = kind if kind in kinds or len(kinds) < _MOST_KINDS else _OTHERS
    kinds[kind] = kinds.get(kind, 0) + 1


def listed(counts: Counts, provider: str, client_version: str | None, since: Counts | None = None) -> list[Drift]:
    """List the counts, or what they have gained `since`. `client_version` stands in where none was known yet."""
    return [
        Drift(provider, version or client_version, kind, gained)
        for version, kinds in counts.items()
        for kind, number in kinds.items()
        if (gained := number - (since or {}).get(version, {}).get(kind, 0))
    ]
