"""This module makes a title from a prompt, for a session to which neither its agent nor its user gave a name."""

import re

from ...schemas.quoting import BRIEF_HEADING
from ...schemas.text import clean, excerpt

_TITLE_CHARACTERS = 80
_READ_CHARACTERS = 4000
# Claude Code opens a fresh session with this when a plan is accepted.
_PLAN_PREAMBLE = re.compile(r"\s*Implement the following plan:\s*")
_HEADING = re.compile(r"\s*#{1,3} +(\S.*)")
_PLAN_LABEL = re.compile(r"^(?:(?:implementation )?plan\s*[:–—-]\s+)", re.IGNORECASE)
# Such a heading names a part of a text, not its subject.
_SECTION = re.compile(
    r"(?:(?:implementation )?plan|context|task|goal|summary|overview|problem(?: statement)?|background|instructions?"
    r"|request):?",
    re.IGNORECASE,
)
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_MARKUP = re.compile(
    r"\[(?:Image|Pasted text) #\d+[^]\n]{0,40}]|```\w*|</?(?:task|instructions?|request|user_query|prompt)>"
    r"|^[ \t]*(?:</?[a-z][\w-]*>[ \t]*$|[-=_*─]{3,}[ \t]*$|(?:#{1,6}|>+|[-*•⏺❯]) +)",
    re.MULTILINE,
)
_INLINE = re.compile(r"`([^`\n]{1,200})`|\*\*(\w[^*\n]{0,200})\*\*|\[([^]\n]{1,200})]\([^)\s]+\)")
_SMALL_TALK = re.compile(
    r"(?:hi|hey|hello|yo|test|ping|ok|okay|yes|y|go|go on|continue|resume|proceed|\[image]|你好|继续|好的?)?\W*",
    re.IGNORECASE,
)


def title_from(prompt: str, characters: int = _TITLE_CHARACTERS) -> str:
    """Return the heading with which a prompt opens, or else its first words, without markup."""
    text = clean(prompt[:_READ_CHARACTERS]).replace(BRIEF_HEADING, "# ", 1)
    if preamble := _PLAN_PREAMBLE.match(text):
        text = text[preamble.end() :] or text
    while heading := _HEADING.match(text):
        title = _plain(heading[1])
        if not _SECTION.fullmatch(title):
            return excerpt(_PLAN_LABEL.sub("", title), characters)
        text = text[heading.end() :]
    # Pasted code says less than the words around it.
    return excerpt(_plain(_CODE_BLOCK.sub(" ", text)) or _plain(text) or prompt[:_READ_CHARACTERS], characters)


def names_a_subject(title: str) -> bool:
    """Tell a title from a greeting or a bare "continue", after which a later prompt serves better."""
    return not _SMALL_TALK.fullmatch(title)


def _plain(text: str) -> str:
    return _INLINE.sub(lambda found: found[1] or found[2] or found[3], _MARKUP.sub(" ", text)).strip()
