"""This module tells from a tool's name and input which command a call runs, and which files it touches."""

import re
from typing import Any

from ...engine.model.failures import jobs_of
from ...schemas import tool_inputs
from ...schemas.facts import FileAction, PathRole

# (action, role, path as given)
Files = list[tuple[int, int, Any]]

_IMAGE_PARTS = ("image", "input_image", "image_url", "local_image")
_SHELL_TOOLS = frozenset(
    {"bash", "pwsh", "powershell", "shell", "shell_command", "exec_command", "local_shell", "run_shell_command"}
)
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
        PathRole.TARGET: " ".join(tool_inputs.PATH),
        PathRole.SOURCE: "source source_path from",
        PathRole.DESTINATION: "destination destination_path to",
    }.items()
    for key in keys.split()
}
_SKILL_TOOLS = frozenset({"skill", "skills", "activate_skill"})
_OWN_TOOL = re.compile(r"(?:^|_)backlore(?:-insights)?[_./]|^backlore-")
_CALL_IN_SCRIPT = re.compile(r"""tools\.(\w+)\((?:\{\s*"?cmd"?: *["`']((?:\\.|[^"`\\])*))?""")
_PATCH_HEADER = re.compile(r"\n\*\*\* (Update File|Add File|Delete File|Move to): ([^\r\n]+)")
_PATCH_ACTIONS = {"Update File": FileAction.EDIT, "Add File": FileAction.WRITE, "Delete File": FileAction.DELETE}


def shell_command(tool: str, arguments: Any) -> tuple[str | None, str | None]:
    """Return a shell tool's command line, without a `bash -lc` wrapper, and its directory if the call names one."""
    if type(arguments) is not dict or tool.lower() not in _SHELL_TOOLS:
        return None, None
    command = tool_inputs.command_line(arguments.get("command") or arguments.get("cmd"))
    return command, tool_inputs.argument(arguments, tool_inputs.DIRECTORY)


def calls_backlore(tool: str, command: str | None, arguments: Any) -> bool:
    """Tell whether a call asks Backlore and does no other work: as an MCP tool, a command, or a script of calls."""
    if command is not None:
        jobs = jobs_of(command) if "backlore" in command else []
        own = [job for job in jobs if job.purpose == "own" or "backlore" in job.step.filters]
        return bool(own) and not any(job.is_work for job in jobs if job not in own)
    if type(arguments) is str and "backlore" in arguments:
        calls = _CALL_IN_SCRIPT.findall(arguments)
        return bool(calls) and all(calls_backlore(name, line or None, None) for name, line in calls)
    return "backlore" in tool and bool(_OWN_TOOL.search(tool))


def asks_for_background(arguments: Any) -> bool:
    """Tell whether a shell tool was asked to return before its command has ended."""
    return type(arguments) is dict and any(arguments.get(key) is True for key in ("run_in_background", "is_background"))


def skill_asked(tool: str, arguments: Any) -> str | None:
    """Return the name of the skill that a call is to load."""
    name = tool_inputs.argument(arguments, ("skill", "name", "command")) if tool.lower() in _SKILL_TOOLS else None
    return (name or "").strip()[:512] or None


def files_of(tool: str, arguments: Any) -> Files:
    """Return the files that a call touches."""
    name = tool.lower()
    if name == "apply_patch":
        patch = arguments if type(arguments) is str else tool_inputs.argument(arguments, tool_inputs.PATCH)
        return patched(patch or "")
    if type(arguments) is not dict:
        return []
    action = _ACTIONS.get(name)
    if name == "str_replace_editor":
        action = _EDITOR_ACTIONS.get(str(arguments.get("command")), FileAction.EDIT)
    if action is None:
        return []
    return [(action, _PATH_ROLES[key], path) for key, path in arguments.items() if key in _PATH_ROLES]


def patched(patch: str) -> Files:
    """Return the files that a patch in Codex's format names."""
    files: Files = []
    for header, path in _PATCH_HEADER.findall("\n" + patch):
        if header in _PATCH_ACTIONS:
            files.append((_PATCH_ACTIONS[header], PathRole.TARGET, path.strip()))
        elif files and files[-1][0] == FileAction.EDIT:
            files[-1:] = moved(files[-1][2], path.strip())
    return files


def moved(source: Any, destination: Any) -> Files:
    return [(FileAction.MOVE, PathRole.SOURCE, source), (FileAction.MOVE, PathRole.DESTINATION, destination)]


def images_among(parts: Any) -> int:
    """Count the images in a list of a message's or a result's parts."""

    def is_image(part: dict[str, Any]) -> bool:
        inner = part.get("inlineData") or part.get("fileData")
        media = inner if type(inner) is dict else part
        named = media.get("mimeType") or media.get("mime") or media.get("mediaType")
        return (part.get("type") or part.get("kind")) in _IMAGE_PARTS or str(named).startswith("image/")

    return sum(type(part) is dict and is_image(part) for part in parts) if type(parts) is list else 0
