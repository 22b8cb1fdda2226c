"""This module defines what registering Backlore in an agent consists of, and the plugin that two agents share."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...schemas import system
from .base import Settings

# A hook that takes longer is cut off, and the agent goes on.
HOOK_SECONDS = 10


class Launch(NamedTuple):
    """This says how an agent starts Backlore, so that it finds the same store, board and logs as the user's shell."""

    program: str
    variables: dict[str, str]
    # The text of SKILL.md.
    skill: str
    version: str

    @property
    def server(self) -> dict[str, Any]:
        return {"command": self.program, "args": ["mcp"]} | ({"env": self.variables} if self.variables else {})

    @property
    def hook(self) -> str:
        """This is a line for a shell."""
        return system.hook_line(self.program, self.variables)


class Folder(NamedTuple):
    """These files of a folder are Backlore's own."""

    path: str
    # Texts by their paths below the folder.
    files: dict[str, str]


class Entry(NamedTuple):
    """An entry is one value in an agent's JSON or TOML file."""

    file: str
    keys: tuple[str, ...]
    value: Any
    # The keys lead to a list, which has the value beside the user's. A table is known there by the name "backlore".
    is_in_list: bool = False


class Block(NamedTuple):
    """A block is some items at the end of an agent's YAML list, between two comments."""

    file: str
    text: str


class Leftover(NamedTuple):
    """The agent itself writes keys about Backlore into this table. They are never added, only removed."""

    file: str
    keys: tuple[str, ...]


class Installation(NamedTuple):
    parts: Sequence[Folder | Entry | Block | Leftover]
    # What the user still has to do.
    note: str = ""


def plugin_files(launch: Launch, hook_events: dict[str, str | None], **of_server: Any) -> dict[str, str]:
    """Return the plugin's files. `hook_events` gives for each event the tools that it is limited to, if any."""
    hook = {"type": "command", "command": launch.hook, "timeout": HOOK_SECONDS}
    hooks = {event: [({"matcher": tools} if tools else {}) | {"hooks": [hook]}] for event, tools in hook_events.items()}
    about = {"name": "backlore", "version": launch.version, "description": "Recall what your coding agents did before."}
    return {
        ".claude-plugin/plugin.json": json_text(about),
        ".mcp.json": json_text({"mcpServers": {"backlore": launch.server | of_server}}),
        "hooks/hooks.json": json_text({"hooks": hooks}),
        "skills/backlore/SKILL.md": launch.skill,
    }


def in_settings(settings: Settings, launch: Launch, hook_events: dict[str, str | None]) -> Installation:
    """Return the server and the hooks as entries of one JSON file, and the skill in the agent's folder.

    `hook_events` is as for the plugin.
    """
    hook = {"name": "backlore", "type": "command", "command": launch.hook, "timeout": HOOK_SECONDS * 1000}
    hooks = [
        Entry(settings.file, ("hooks", event), ({"matcher": tools} if tools else {}) | {"hooks": [hook]}, True)
        for event, tools in hook_events.items()
    ]
    server = Entry(settings.file, (settings.key, "backlore"), launch.server)
    return Installation([server, *hooks, skill_folder(f"{settings.folder}/skills", launch)])


def steps_by_hand(file: str, key: str, command: list[str], variables: dict[str, str]) -> list[str]:
    """Return comments for a shell that say what to add to a file, for an agent that has no command to add a server."""
    server = {"command": command[0], "args": command[1:]} | ({"env": variables} if variables else {})
    return [f"# Add to {file}:", f"#   {json.dumps({key: {'backlore': server}}, ensure_ascii=False)}"]


def skill_folder(skills: str, launch: Launch) -> Folder:
    return Folder(str(Path(skills, "backlore")), {"SKILL.md": launch.skill})


def json_text(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
