"""One module or small package for each agent. No record's shape is known outside this folder."""

from .base import Provider
from .claude import Claude
from .codex import Codex
from .dsh import Dsh
from .gemini import Gemini
from .inbox import Inbox
from .opencode import OpenCode
from .trae import Trae

PROVIDERS: dict[str, Provider] = {
    provider.name: provider
    for provider in (
        Codex(),
        Claude(),
        Dsh(),
        Trae(),
        Gemini(),
        OpenCode(),
        Inbox(),
    )
}
