"""Claude Code: where its transcripts, sub-agents and side files lie."""

import re
from collections.abc import Iterator

from ....schemas.sources import Source
from ..base import APP_DATA_FOLDERS, XCODE_FOLDER, Adapter, Home, Provider, Search

_SIDE_FILE = re.compile(
    r"/(?P<session>[^/]+)/(?:"
    r"(?P<attachment>tool-results/.+)"
    r"|(?P<note>custom-title\.json)"
    r"|(?P<calls>subagents/model-calls/calls\.jsonl\.record)"
    r"|subagents/(?:.+/)?(?:agent-(?P<agent>[^/]+?)(?P<suffix>\.jsonl|\.meta\.json)|[^/]+))$"
)


class Claude(Provider):
    name = "claude"

    def roots(self, home: Home) -> list[str]:
        """CLAUDE_CONFIG_DIR is usually set only in the alias that starts a profile, so all profiles are looked for."""
        named, xdg = home.environment.get("CLAUDE_CONFIG_DIR"), home.environment.get("XDG_CONFIG_HOME")
        found = home.matching("", ".claude-*/projects") + home.matching(XCODE_FOLDER, "ClaudeAgentConfig/projects")
        found += home.matching(".config/claude", "projects")
        for folder in APP_DATA_FOLDERS:
            found += home.matching(f"{folder}/Claude/local-agent-mode-sessions", "*/*/local_*/.claude/projects")
        usual = [named, f"{home.folder}/.claude", xdg and f"{xdg}/claude"]
        return [*filter(None, usual), *(path.removesuffix("/projects") for path in found)]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            projects = f"{root}/projects"
            for info in search.disk.walk(projects):
                below = info.path[len(projects) :]
                side = _SIDE_FILE.search(below) if below.count("/") > 2 else None
                if side is None:
                    name = below.rpartition("/")[2]
                    if name.endswith(".jsonl"):
                        agent = name.startswith("agent-")
                        yield search.file(info, name[6 * agent : -6], "agent" if agent else "log")
                elif side["suffix"] == ".jsonl":
                    yield search.file(info, side["agent"], "agent")
                elif side["suffix"]:
                    yield search.file(info, side["agent"], "meta", "note")
                elif side["attachment"]:
                    yield search.file(info, side["session"], side["attachment"], "attachment")
                elif side["note"]:
                    yield search.file(info, side["session"], "title", "note")
                elif side["calls"]:
                    yield search.file(info, side["session"], "model-calls", "side-log")
                else:
                    # No transcript, but the session resumes whole only with it.
                    yield search.file(info, side["session"], below[side.end("session") + 1 :], "attachment")

    def adapter(self) -> type[Adapter]:
        from .adapter import ClaudeAdapter

        return ClaudeAdapter
