"""Command lines that hide their exit status, as `pytest 2>&1 | tail` does. Only their output tells how they ended."""

import re
from functools import lru_cache

from ...store import events
from ...store.snapshot import Snapshot
from ...text.error_lines import OTHER, TEST, KeyLine, key_lines

_FILTER = r"""\|&? *(?:tail|head|tee|cat|e?grep|rg|sed|cut)\b(?:"[^"]*"|'[^']*'|[^;&|\n"'])*+"""
_HIDING = re.compile(rf"{_FILTER}|\|\| *true\b|; *echo\b[^;&|\n]*+$")
# These may drop the line that tells of a failure.
_LOSSY = re.compile(r"\|&? *(?:head|e?grep|rg|sed|cut)\b")
# What these print is stored text, and an error in it is not theirs.
_QUOTES_TEXT = re.compile(
    r"(?:^|[;&|(\n]) *+(?:sudo )?(?:z?cat|e?grep|rg|sed|awk|head|tail|nl|jq|diff|find|strings|journalctl|dmesg|gh"
    r"|backlore|git (?:-C \S+ )?(?:diff|log|show|grep|blame))\b| logs\b"
)
_NONE_FAILED = re.compile(r"\b(?:0|no) (?:fail|error)\w*|\b(?:fail|error)\w*[:=]? ?0\b")
_FAILED = re.compile(r"\b(?:fail(?:ed|ures?|ing)?|errors?|err!|fatal|denied|refused|not found)|错误|失败")
_LONGEST = 10_000


@lru_cache(1024)
def bare(command: str) -> str:
    """Without what only filters its output, so that `pytest` and `pytest 2>&1 | tail -5` are one command."""
    if not hides_status(command):
        return command.removesuffix(" 2>&1")
    return " ".join(_HIDING.sub(" ", command).replace(" 2>&1", "").split())


def hides_status(command: str | None) -> bool:
    if not command or len(command) > _LONGEST:
        return False
    rest, count = _HIDING.subn("", command)
    return count > 0 and not _QUOTES_TEXT.search(rest)


def keeps_the_end(command: str) -> bool:
    return not _LOSSY.search(command)


def output_lines(snapshot: Snapshot, result: int) -> list[KeyLine]:
    event = events.event_at(snapshot, result)
    return key_lines(events.content_of(snapshot, event).texts()) if event else []


def shows_a_failure(lines: list[KeyLine]) -> bool:
    return bool(lines) and lines[0].rank <= TEST


def shows_no_failure(lines: list[KeyLine]) -> bool:
    """An output that only mentions a failure shows neither."""
    mentions = (_NONE_FAILED.sub("", line.text.lower()) for line in lines if line.rank != OTHER)
    return not shows_a_failure(lines) and not any(map(_FAILED.search, mentions))
