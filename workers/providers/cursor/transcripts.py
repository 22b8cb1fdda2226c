"""This module reads the messages of Cursor's transcripts, which have no results, tokens or ids."""

import re
from collections.abc import Iterator
from contextlib import suppress

from ....engine.store.content import follow, literal, text_between
from ....schemas.facts import Role
from ....schemas.times import written_time
from ...recording.recorder import Recorder
from ..base import IMAGE_PROMPT, Record, dicts
from ..injected import record_prompt
from ..tools import images_among
from .calls import record_call

_TIMESTAMP = re.compile(r"\s*<timestamp>([^<]{1,100})</timestamp>")
_OPENING_TAG = re.compile(r"\s*<(\w+)(?:\s[^<>]*)?>")
_QUERY, _QUERY_END = "<user_query>", "</user_query>"
# Without a query, only these count as the client's, since a prompt can itself start with a tag.
_OWN_TAGS = frozenset(
    """
    timestamp additional_data agent_skills agent_transcripts attached_files code_selection cursor_commands
    external_links git_status image_files manually_attached_skills open_and_recently_viewed_files project_layout rules
    system_notification system_reminder terminal_selection user_info
    """.split()  # noqa: SIM905
)
_HIDDEN_REASONING = "[REDACTED]"


def time_of(line: Record) -> int | None:
    for _, text in _texts(line):
        if found := _TIMESTAMP.match(text):
            with suppress(ValueError):
                return written_time(found[1].replace("(", "").replace(")", ""))
    return None


def record_user_message(out: Recorder, line: Record) -> None:
    texts, has_prompt = list(_texts(line)), False
    out.images = images_among(line["message"]["content"])
    has_query = any(_QUERY in text and (text.lstrip().startswith("<") or "</user_query>" in text) for _, text in texts)
    for path, text in texts:
        before, start, end, after = _parts(text, has_query=has_query)
        if text[start:end].strip():
            has_prompt |= record_prompt(out, text_between(path, start, end), continues=has_prompt)
        stamp = _TIMESTAMP.match(text)
        for first, last in ((stamp.end() if stamp else 0, before), (after, len(text))):
            if text[first:last].strip():
                out.context(Role.USER, text_between(path, first, last))
    if not has_prompt and any(block.get("type") == "image" for _, block in dicts(line["message"]["content"])):
        out.prompt(IMAGE_PROMPT)


def record_response(out: Recorder, line: Record) -> None:
    if type(content := line["message"]["content"]) is str:
        _record_answer(out, "message/content", content)
    for n, block in dicts(content):
        path, kind = f"message/content/{n}", block.get("type")
        if kind == "text":
            _record_answer(out, f"{path}/text", str(block.get("text") or ""))
        elif kind == "tool_use":
            record_call(out, None, block.get("name"), [f"{path}/input"])
        elif kind == "thinking":
            out.context(Role.ANALYSIS, f"{path}/thinking")
        else:
            out.unknown(f"assistant/{kind}", block)


def _texts(line: Record) -> Iterator[tuple[str, str]]:
    if type(content := follow(line, "message/content")) is str:
        yield "message/content", content
    for n, block in dicts(content):
        if type(block.get("text")) is str:
            yield f"message/content/{n}/text", block["text"]


def _parts(text: str, *, has_query: bool) -> tuple[int, int, int, int]:
    """Return where the client's leading text ends, the person's starts and ends, and the client's goes on."""
    at = 0
    # An attached file may itself mention the query's tag.
    while (tag := _OPENING_TAG.match(text, at)) and tag[1] != "user_query" and (has_query or tag[1] in _OWN_TAGS):
        if (closing := text.find(f"</{tag[1]}>", tag.end())) < 0:
            break
        at = closing + len(f"</{tag[1]}>")
    if not has_query:
        return at, len(text) - len(text[at:].lstrip()) if at else 0, len(text), len(text)
    if (opening := text.find(_QUERY, at)) < 0:
        return len(text), 0, 0, len(text)
    start = opening + len(_QUERY)
    end = closing if (closing := text.rfind(_QUERY_END, start)) >= 0 else len(text)
    return opening, start + text.startswith("\n", start), end - text.endswith("\n", 0, end), end + len(_QUERY_END)


def _record_answer(out: Recorder, path: str, text: str) -> None:
    if said := (text.replace(_HIDDEN_REASONING, "") if _HIDDEN_REASONING in text else text).strip():
        start = text.find(said)
        out.answer(literal(said) if start < 0 else text_between(path, start, start + len(said)))
