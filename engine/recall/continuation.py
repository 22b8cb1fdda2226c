"""A continuation retells a session as plain turns, within a budget, for another agent to resume.

Calls become text, since a provider may refuse another's tool names or ids, and thinking is left out.
"""

import re
from collections import deque
from collections.abc import Iterator
from uuid import uuid4

from ...schemas import times
from ...schemas.agents import AGENTS
from ...schemas.errors import UsageError
from ...schemas.quoting import BRIEF_HEADING, copy_notice
from ...schemas.recall import Continuation
from ...schemas.secrets import mask
from ...schemas.text import clean
from ..model.error_lines import plain
from ..model.sessions import Session
from ..model.transcript import Item, Transcript
from ..store.snapshot import Snapshot
from .handoff import BYTES_PER_TOKEN, handoff

LEAST_BUDGET, MOST_BUDGET = 1000, 500_000
_MESSAGE_BYTES, _INPUT_BYTES, _OUTPUT_BYTES = 24_000, 2000, 1500
_BRIEF_TOKENS = 2000
_BEFORE_CALL = re.compile(r"\n\n(?=\[Called )")


def continuation(snapshot: Snapshot, session: Session, budget: int) -> Continuation:
    """Keep the first prompt and the latest work. A hand-off stands in for whatever does not fit between them."""
    if not LEAST_BUDGET <= budget <= MOST_BUDGET:
        raise UsageError(f"The budget must be from {LEAST_BUDGET:,} to {MOST_BUDGET:,} tokens.")
    room, brief_tokens = budget * BYTES_PER_TOKEN, min(_BRIEF_TOKENS, budget // 4)
    # One answer of an earlier continuation holds a whole turn.
    characters = MOST_BUDGET * BYTES_PER_TOKEN if session.parent_key else 4 * _MESSAGE_BYTES
    told = _told(Transcript(snapshot, session, characters=characters), min(_MESSAGE_BYTES, room // 6))
    if not (first := next((part for part in told if part[0]), None)):
        raise UsageError(f"{session.name} has no prompt.", "Name a session in which someone talked.")
    origin = copy_notice(AGENTS[session.provider].label, session.name)
    # A sixth is kept for the prompt of a turn whose start is cut off.
    room -= _size(first[1]) + _size(origin) + brief_tokens * BYTES_PER_TOKEN + room // 6
    kept, last_dropped_prompt, dropped, dropped_turns = deque[tuple[bool, str]](), None, 0, 0
    for part in told:
        kept.append(part)
        room -= _size(part[1]) + 2
        while room < 0 and len(kept) > 1:
            is_prompt, text = kept.popleft()
            room, dropped, dropped_turns = room + _size(text) + 2, dropped + 1, dropped_turns + is_prompt
            last_dropped_prompt = text if is_prompt else last_dropped_prompt
    turns = [(first[1], [origin])]
    if dropped:
        brief = handoff(snapshot, session, brief_tokens).markdown.replace(BRIEF_HEADING, "# ", 1)
        turns[0][1].append(f"[{dropped:,} messages and calls are left out. This sums up the whole session.]\n{brief}")
        if last_dropped_prompt and not kept[0][0]:
            turns.append((last_dropped_prompt, ["[The start of this turn is left out.]"]))
            dropped_turns -= 1
    for is_prompt, text in kept:
        if is_prompt:
            turns.append((text, []))
        else:
            turns[-1][1].append(text)
    pairs = [(prompt, "\n\n".join(parts) or "[No answer was given.]") for prompt, parts in turns]
    title = mask(session.title)
    return Continuation(str(uuid4()), times.now(), session.name, title, session.cwd or "", pairs, dropped_turns)


def _told(transcript: Transcript, most: int) -> Iterator[tuple[bool, str]]:
    """Yield the conversation's parts as text, each with whether it is a prompt."""
    for item in transcript:
        if {"subagent", "undone"}.intersection(item.flags) or item.is_nested:
            continue
        if item.is_call:
            yield False, _call_text(item)
        elif item.kind == "prompt" and (text := _shortened(item.text, most)):
            yield True, text
        elif item.kind == "answer":
            yield from ((False, text) for part in _BEFORE_CALL.split(item.text) if (text := _shortened(part, most)))


def _call_text(call: Item) -> str:
    diffs = "\n".join(f"{diff.action} {diff.path}\n{diff.text(_INPUT_BYTES)[0]}" for diff in call.diffs)
    text = f"[Called {call.tool}]\n{_shortened(diffs or call.command or call.text, _INPUT_BYTES)}"
    if not call.result or (diffs and call.outcome == "passed"):
        return text if call.result else f"{text}\n[It had no result.]"
    return f"{text}\n[{call.result.label}]\n{_shortened(call.result.body, _OUTPUT_BYTES)}"


def _shortened(text: str, most: int) -> str:
    """Mask a text, and cut out its middle if it has more bytes than that."""
    data = mask(clean(plain(text))).strip().encode(errors="replace")
    return (data if len(data) <= most else data[: most // 2] + b"\n[...]\n" + data[-most // 2 :]).decode(
        errors="ignore"
    )


def _size(text: str) -> int:
    return len(text.encode())
