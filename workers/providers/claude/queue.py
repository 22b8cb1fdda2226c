"""This module follows Claude Code's queue of messages that were sent while a turn ran.

Some leave no other trace in the log.
"""

import re

from ....engine.store.keys import short_hash
from ..injected import is_injected, preamble_length
from .state import ClaudeState, Queued

_REMEMBERED = 64
# Some releases log the start of a background task as if it were queued.
_TASK_START = '{"task_id":'
# A built-in command waits for the turn's end, and never reaches the model.
_BUILT_IN_NAMES = """
    add-dir agents bashes btw bug chrome clear color compact config context copy cost diff doctor effort exit export
    extra-usage fast feedback help hooks ide keybindings login logout mcp memory model output-style permissions plan
    plugin plugins privacy-settings quit release-notes reload-plugins remote-control remote-env rename resume rewind
    sandbox skills stats status tasks terminal-setup theme todos upgrade usage vim voice
"""
_BUILT_IN = re.compile(rf"\s*/(?:{'|'.join(_BUILT_IN_NAMES.split())})(?:\s|\Z)")


def digest_of(text: str) -> int:
    return short_hash(text[preamble_length(text) :].strip())


def is_built_in_command(text: str) -> bool:
    return _BUILT_IN.match(text) is not None


class MessageQueue:
    def __init__(self, state: ClaudeState) -> None:
        self._state, self._queue, self._delivered = state, state.queue, state.delivered

    def enqueue(self, text: str, locator: str, at: int | None) -> None:
        if text.startswith(_TASK_START):
            return
        digest, has_text = digest_of(text), bool(text.strip())
        is_prompt = has_text and not is_injected(text) and not is_built_in_command(text)
        self._queue.append(Queued(locator if has_text else None, digest, short_hash(f"{at} {digest}"), is_prompt))
        del self._queue[:-_REMEMBERED]

    def remove(self, text: str) -> Queued | None:
        """Take a message into the running turn, and return it unless another row has told of it."""
        message = self._take(text) or self._take_first([one for one in self._queue if not one.passed_over])
        if not message or message.is_recorded:
            return None
        self._state.just_delivered = message.digest
        self._delivered.append(message.digest)
        del self._delivered[:-_REMEMBERED]
        return message

    def dequeue(self, text: str) -> None:
        """Drop the message that opens the next turn, where it gets a row of its own."""
        if message := self._take(text) or self._take_first(self._queue):
            self._state.just_dequeued = message.digest

    def take_back(self, text: str) -> None:
        """Drop what went back to the input box. The client logs each message by itself, or else all as one."""
        if not self._take(text):
            self._queue[:] = [one for one in self._queue if not one.is_prompt]

    def note_row(self, text: str) -> bool:
        """Drop what has got a row of its own, perhaps merged with others and with no `dequeue`.

        Return False if the row only repeats the message that has just been recorded on leaving the queue.
        """
        state = self._state
        if not self._queue and state.just_delivered is None:
            return True
        for part in dict.fromkeys([text, *text.split("\n", _REMEMBERED)]):
            if digest_of(part) != state.just_dequeued:
                self._take(part)
        return digest_of(text) != state.just_delivered

    def is_new(self, text: str) -> bool:
        """Tell whether the caller is the first to record a mid-turn message, of which it has found a row."""
        digest = digest_of(text)
        if waiting := next((one for one in self._queue if one.digest == digest and not one.is_recorded), None):
            waiting.is_recorded = True
        elif digest in self._delivered:
            self._delivered.remove(digest)
            return False
        return True

    def note_result(self) -> None:
        for message in self._queue:
            message.saw_result = True

    def note_new_response(self) -> None:
        self._state.just_delivered = self._state.just_dequeued = None
        for message in self._queue:
            message.passed_over = message.saw_result and not message.is_prompt

    def _take(self, text: str) -> Queued | None:
        digest = digest_of(text)
        return self._take_first([one for one in self._queue if text and one.digest == digest])

    def _take_first(self, among: list[Queued]) -> Queued | None:
        return self._queue.pop(self._queue.index(among[0])) if among else None
