"""What the agents' tools do, by name: which run a shell command, and which touch files."""

import re
import shlex
from typing import Any

from ...schemas.facts import FileAction, PathRole

# (action, role, path as given)
Files = list[tuple[int, int, Any]]

_SHELL_TOOLS = frozenset(
    {"bash", "pwsh", "powershell", "shell", "shell_command", "exec_command", "local_shell", "run_shell_command"}
)
_SHELL_WRAPPER = re.compile(r"(?:^|[/\\])(?:(?:ba|z|da|fi)?sh|pwsh|powershell)(?:\.exe)?$", re.IGNORECASE)
_ACTIONS = {
    name: action
    for action, names in {
        FileAction.READ: "read read_file view_image",
        FileAction.WRITE: "write write_file",
        FileAction.EDIT: "edit multiedit notebookedit replace",
        FileAction.DELETE: "delete",
        FileAction.MOVE: "move rename",
        FileAction.SEARCH: "grep glob search grep_search search_file_content",
        FileAction.LIST: "ls list list_directory",
    }.items()
    for name in names.split()
}
_EDITOR_ACTIONS = {"view": FileAction.READ, "create": FileAction.WRITE}
_PATH_ROLES = {
    key: role
    for role, keys in {
        PathRole.TARGET: "file_path filePath path notebook_path absolute_path dir_path",
        PathRole.SOURCE: "source source_path from",
        PathRole.DESTINATION: "destination destination_path to",
    }.items()
    for key in keys.split()
}
_PATCH_HEADER = re.compile(r"\n\*\*\* (Update File|Add File|Delete File|Move to): ([^\r\n]+)")
_PATCH_ACTIONS = {"Update File": FileAction.EDIT, "Add File": FileAction.WRITE, "Delete File": FileAction.DELETE}


def shell_command(tool: str, arguments: Any) -> tuple[str | None, str | None]:
    """A shell tool's command line, without a `bash -lc` wrapper, and its directory if the call names one."""
    if type(arguments) is not dict or tool.lower() not in _SHELL_TOOLS:
        return None, None
    command = command_line(arguments.get("command") or arguments.get("cmd"))
    for key in ("workdir", "cwd", "working_directory", "dir_path", "directory"):
        if type(directory := arguments.get(key)) is str:
            return command, directory
    return command, None


def command_line(command: Any) -> str | None:
    if type(command) is list and command and all(type(word) is str for word in command):
        wrapped = len(command) >= 3 and command[-2].lower() in ("-c", "-lc", "-command")
        return command[-1] if wrapped and _SHELL_WRAPPER.search(command[0]) else shlex.join(command)
    return command if type(command) is str else None


def files_of(tool: str, arguments: Any) -> Files:
    name = tool.lower()
    if name == "apply_patch":
        if type(arguments) is dict:
            arguments = arguments.get("patch") or arguments.get("input") or arguments.get("patchText")
        return _patched(arguments) if type(arguments) is str else []
    if type(arguments) is not dict:
        return []
    action = _ACTIONS.get(name)
    if name == "str_replace_editor":
        action = _EDITOR_ACTIONS.get(str(arguments.get("command")), FileAction.EDIT)
    return (
        []
        if action is None
        else [(action, _PATH_ROLES[key], path) for key, path in arguments.items() if key in _PATH_ROLES]
    )


def _patched(patch: str) -> Files:
    files: Files = []
    for header, path in _PATCH_HEADER.findall("\n" + patch):
        if header in _PATCH_ACTIONS:
            files.append((_PATCH_ACTIONS[header], PathRole.TARGET, path.strip()))
        elif files and files[-1][0] == FileAction.EDIT:
            files[-1:] = moved(files[-1][2], path.strip())
    return files


def moved(source: Any, destination: Any) -> Files:
    return [(FileAction.MOVE, PathRole.SOURCE, source), (FileAction.MOVE, PathRole.DESTINATION, destination)]
