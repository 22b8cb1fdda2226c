"""This module finds arguments, command lines and patches in the inputs of agents' tools."""

import re
import shlex
from typing import Any, NamedTuple

from . import paths
from .patterns import regex

PATH = ("file_path", "filePath", "path", "notebook_path", "absolute_path", "dir_path")
DIRECTORY = ("workdir", "cwd", "working_directory", "dir_path", "directory")
PATCH = ("patch", "input", "patchText")
OLD_TEXT = ("old_string", "oldString", "old_str", "old_text", "oldText")
NEW_TEXT = ("new_string", "newString", "new_str", "new_text", "newText", "insert_text", "new_source")
WHOLE_TEXT = ("content", "file_text")
_SHELL_WRAPPER = regex(r"(?:^|[/\\])(?:(?:ba|z|da|fi)?sh|pwsh|powershell)(?:\.exe)?$", re.IGNORECASE)
_PATCH_PROGRAMS = ("apply_patch", "applypatch")
_PATCH_COMMAND = regex(
    r"""\s*(?:cd +(?:"([^"\n]+)"|'([^'\n]+)'|([^\s;&|]+)) *&&\s*)?"""
    r"""apply_?patch *<<-? *(?P<quote>['"]?)(?P<end>[\w-]+)(?P=quote) *\r?\n"""
)
_PATCHED_PATH = regex(r"^(\*\*\* (?:(?:Update|Add|Delete) File|Move to): )([^\r\n]+)", re.MULTILINE)


class ShellPatch(NamedTuple):
    """This is a patch that a shell tool was told to apply."""

    # Its paths start where the command was run.
    text: str
    is_whole_command: bool


def argument(arguments: Any, keys: tuple[str, ...]) -> str | None:
    """Return the text under the first of these keys that has one."""
    if type(arguments) is not dict:
        return None
    return next((arguments[key] for key in keys if type(arguments.get(key)) is str), None)


def command_line(command: Any) -> str | None:
    """Return a command that was given as a line or as words, without a `bash -lc` wrapper."""
    if type(command) is list and command and all(type(word) is str for word in command):
        wrapped = len(command) >= 3 and command[-2].lower() in ("-c", "-lc", "-command")
        return command[-1] if wrapped and _SHELL_WRAPPER.search(command[0]) else shlex.join(command)
    return command if type(command) is str else None


def shell_patch(arguments: Any) -> ShellPatch | None:
    """Find the patch in a shell tool's input, if it is an argument or a here-document of `apply_patch`."""
    command = (arguments.get("command") or arguments.get("cmd")) if type(arguments) is dict else None
    if type(command) is list and len(command) == 2 and command[0] in _PATCH_PROGRAMS:
        folder, patch, rest = None, str(command[1]), ""
    elif start := _PATCH_COMMAND.match(line := command_line(command) or ""):
        folder = start[1] or start[2] or start[3]
        patch, *after = re.split(rf"(?m)^\t*{start['end']}\r?$", line[start.end() :], maxsplit=1)
        rest = "".join(after)
    else:
        return None

    def placed(header: re.Match[str]) -> str:
        path = header[2].strip()
        for above in (folder, argument(arguments, DIRECTORY)):
            path = paths.located(paths.normalize(path), above)
        return header[1] + path

    return ShellPatch(_PATCHED_PATH.sub(placed, patch), not rest.strip())
