"""This module tells what a person typed from what clients, editors and hosting apps send in the user's role."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...engine.store.content import text_between
from ...schemas.facts import Role

if TYPE_CHECKING:
    from ..recording.recorder import Recorder

# A prompt can itself start with "<", so only known tags count. Such a block may stand before a prompt.
_PREAMBLE_TAG = re.compile(
    r"\s*<(system-reminder|system_instruction|ide_opened_file|ide_selection|ide_diagnostics)[\s>]"
)
_EDITOR_CONTEXT = re.compile(r"\s*# (?:Context from my IDE setup|Files mentioned by the user):")
_REQUEST_HEADING = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_BLANKS = re.compile(r"\s*")
# A text that starts with one of these is the client's to its end.
_NOTICE_TAGS = """
    agent-notification bash-input bash-notification bash-stderr bash-stdout codex_internal_context command-message
    command-name developer_instructions environment_context local-command-caveat local-command-stderr
    local-command-stdout paseo-system recommended_plugins skill subagent_notification system_instructions
    task-notification turn_aborted user-memory-input user-prompt-submit-hook user_action user_instructions
    user_shell_command
"""
_NOTICE = re.compile(
    rf"<(?:{'|'.join(_NOTICE_TAGS.split())})[\s>]"
    r"|(?:Another Claude session sent a message:\s*)?<teammate-message[\s>](?s:.*?)</teammate-message>"
    r"|# AGENTS\.md instructions|\[Request interrupted by user|\[SYSTEM NOTIFICATION - NOT USER INPUT]"
    r"|(?:Subagent)?Stop hook feedback:|Operation stopped by hook:|Unknown (?:slash command|skill): \S+\s*\Z"
)


def elements(text: str, tag: str) -> Iterator[tuple[int, int]]:
    """Yield where the content of each closed element of a name starts and ends. A regex would take quadratic time."""
    opening, at = re.compile(rf"<{tag}(?:\s[^<>]*)?>"), 0
    while (found := opening.search(text, at)) and (at := text.find(f"</{tag}>", found.end())) >= 0:
        yield found.end(), at


def element_text(text: str, tag: str) -> str | None:
    """Return the content of the first element of a name, without white space at its ends."""
    return next((text[start:end].strip() for start, end in elements(text, tag)), None)


def preamble_length(text: str) -> int:
    """Return how many characters stand before the person's own, which is 0 for most prompts."""
    at = 0
    while (tag := _PREAMBLE_TAG.match(text, at)) and (end := text.find(f"</{tag[1]}>", tag.end())) >= 0:
        at = end + len(f"</{tag[1]}>")
    if _EDITOR_CONTEXT.match(text, at) and (heading := _REQUEST_HEADING.search(text, at)):
        at = heading.end()
    return blanks.end() if at and (blanks := _BLANKS.match(text, at)) else at


def is_injected(text: str) -> bool:
    """Tell whether nothing in a text comes from a person. A blank text is nobody's."""
    start = preamble_length(text)
    return 0 < start == len(text) or _NOTICE.match(text[start:].lstrip()) is not None


def record_prompt(out: "Recorder", locator: str, mark: object = None, *, continues: bool = False) -> bool:
    """Record a text as a prompt, and what leads it as context. Return whether the person said anything in it.

    With `continues` the text is a further part of the current prompt.
    """
    text = out.load(locator).value
    start = preamble_length(text) if type(text) is str else 0
    if has_words := not start or start < len(text):
        typed = text_between(locator, start, len(text)) if start else locator
        if continues:
            out.add_to_prompt(typed)
        else:
            out.prompt(typed, mark)
    if start:
        out.context(Role.USER, text_between(locator, 0, start))
    return has_words
