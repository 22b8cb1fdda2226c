"""The keys under which agents' tools take the same argument."""

from typing import Any

PATH = ("file_path", "filePath", "path", "notebook_path", "absolute_path", "dir_path")
DIRECTORY = ("workdir", "cwd", "working_directory", "dir_path", "directory")
PATCH = ("patch", "input", "patchText")
OLD_TEXT = ("old_string", "oldString", "old_str", "old_text", "oldText")
NEW_TEXT = ("new_string", "newString", "new_str", "new_text", "newText", "insert_text", "new_source")
WHOLE_TEXT = ("content", "file_text")


def argument(arguments: Any, keys: tuple[str, ...]) -> str | None:
    """The text under the first of these keys that has one."""
    if type(arguments) is not dict:
        return None
    return next((arguments[key] for key in keys if type(arguments.get(key)) is str), None)
