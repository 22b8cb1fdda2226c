"""This module describes a request, which is one turn, and pairs its calls with their arguments and results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ....engine.store.content import follow
from ....schemas.times import recorded_time
from ...json_ranges import Key
from ..base import Record, as_dict, dicts
from ..editors import path_of_uri
from .changes import Node

CALL, EDIT = "toolInvocationSerialized", "textEditGroup"
RUNNING, COMPLETE, CANCELLED, FAILED = range(4)
# The names by which the model knows the tools, by their ids.
NAMES = {
    "copilot_applyPatch": "apply_patch",
    "copilot_createDirectory": "create_directory",
    "copilot_createFile": "create_file",
    "copilot_editNotebook": "edit_notebook_file",
    "copilot_fetchWebPage": "fetch_webpage",
    "copilot_findFiles": "file_search",
    "copilot_findTextInFiles": "grep_search",
    "copilot_getChangedFiles": "get_changed_files",
    "copilot_getErrors": "get_errors",
    "copilot_getTerminalOutput": "get_terminal_output",
    "copilot_insertEdit": "insert_edit_into_file",
    "copilot_listCodeUsages": "list_code_usages",
    "copilot_listDirectory": "list_dir",
    "copilot_multiReplaceString": "multi_replace_string_in_file",
    "copilot_readFile": "read_file",
    "copilot_replaceString": "replace_string_in_file",
    "copilot_runInTerminal": "run_in_terminal",
    "copilot_searchCodebase": "semantic_search",
}
EDITORS = (
    *("apply_patch", "create_file", "edit_notebook_file", "insert_edit_into_file"),
    *("multi_replace_string_in_file", "replace_string_in_file"),
)
_IDS = {name: id_ for id_, name in NAMES.items() if "terminal" not in name}


class Asked(NamedTuple):
    """This is a call as the model made it."""

    name: str
    at: int | None
    # The locator of its arguments.
    arguments: str
    result: Node | None
    round: Node


@dataclass(slots=True)
class ToolCall:
    id: str
    tool: str
    # As it was last shown. None if it never was.
    part: Node | None
    # The id of the call that started the sub-agent which made it.
    parent: str | None = None
    # The files that its part links to.
    paths: list[str] = field(default_factory=list)
    asked: Asked | None = None
    # The edits that it applied, by their files.
    edits: list[tuple[str, Node]] = field(default_factory=list)
    # The model went on after it, so it ran to its end.
    is_followed: bool = False

    @property
    def name(self) -> str:
        return NAMES.get(self.tool, self.tool)


class Request:
    def __init__(self, node: Node) -> None:
        self.fields = node.members()
        self.result = _members(self.fields, "result")
        self.metadata = _members(self.result, "metadata")

    def get(self, path: str) -> Any:
        """Return what a path leads to. No more of the request is parsed than that needs."""
        for above, members in (("result/metadata/", self.metadata), ("result/", self.result), ("", self.fields)):
            if path.startswith(above):
                name, _, rest = path.removeprefix(above).partition("/")
                return follow(members[name].value(), rest) if name in members else None
        return None

    @cached_property
    def state(self) -> int:
        if (stated := self.get("modelState/value")) in (COMPLETE, CANCELLED, FAILED):
            return int(stated)
        if self.get("isCanceled"):
            return CANCELLED
        return FAILED if "errorDetails" in self.result else COMPLETE if self.result else RUNNING

    @cached_property
    def rounds(self) -> list[Node]:
        """Return the model's responses."""
        return self.metadata["toolCallRounds"].items() if "toolCallRounds" in self.metadata else []

    def steps(self) -> list[Node | ToolCall]:
        """Return the response's parts in order, with each call once: where it was first shown, as it was last shown."""
        steps, calls = list[Node | ToolCall](), dict[str, ToolCall]()
        unfinished: list[ToolCall] = []
        for node in self.fields["response"].items() if "response" in self.fields else ():
            kind = (part := as_dict(node.value())).get("kind")
            if kind == CALL:
                id_ = _own_id(part.get("toolCallId") or f"#{len(steps)}")
                if not (call := calls.get(id_)):
                    steps.append(call := calls.setdefault(id_, ToolCall(id_, "", node)))
                    unfinished.append(call)
                _note_shown(call, node, part)
                continue
            if kind == EDIT and (path := path_of_uri(part.get("uri"))):
                if not (author := _author(path, list(calls.values()))):
                    steps.append(author := ToolCall(f"#{len(steps)}", EDIT, node))
                author.edits.append((path, node))
            elif kind in (None, "thinking") and str(part.get("value") or "").strip("`\n "):
                while unfinished:
                    unfinished.pop().is_followed = True
            steps.append(node)
        hidden = self._pair(calls)
        after = max((n + 1 for n, step in enumerate(steps) if isinstance(step, ToolCall)), default=0)
        steps[after:after] = hidden
        return steps

    def _pair(self, calls: dict[str, ToolCall]) -> list[ToolCall]:
        """Give the calls what the rounds have of them, and return those that only the rounds have."""
        asked = dict(self._asked())
        for call in calls.values():
            call.asked = asked.pop(call.id, None)
        # Releases of 2025 show a call under another id than the model's.
        for call in (unpaired := [call for call in calls.values() if not (call.asked or call.parent)]):
            call.asked = asked.pop(next((id_ for id_, one in asked.items() if one.name == call.name), ""), None)
        if not all(call.asked for call in unpaired):
            return []
        return [ToolCall(id_, _IDS.get(one.name, one.name), None, asked=one) for id_, one in asked.items()]

    def _asked(self) -> Iterator[tuple[str, Asked]]:
        results = _members(self.metadata, "toolCallResults")
        for node in self.rounds:
            round_ = as_dict(node.value())
            for n, call in dicts(round_.get("toolCalls")):
                id_, at = str(call.get("id")), recorded_time(round_.get("timestamp"))
                arguments = node.locator(f"toolCalls/{n}/arguments")
                yield _own_id(id_), Asked(str(call.get("name")), at, arguments, results.get(id_), node)


def _members(members: dict[Key, Node], name: str) -> dict[Key, Node]:
    return members[name].members() if name in members else {}


def _own_id(id_: Any) -> str:
    return str(id_).partition("__vscode-")[0]


def _note_shown(call: ToolCall, node: Node, part: Record) -> None:
    call.part, call.tool = node, str(part.get("toolId") or "unknown")
    call.parent = _own_id(part["subAgentInvocationId"]) if part.get("subAgentInvocationId") else None
    uris = as_dict(follow(part, "invocationMessage/uris") or follow(part, "pastTenseMessage/uris"))
    call.paths = [path for url, uri in uris.items() if (path := path_of_uri(uri) or path_of_uri(url))]


def _author(path: str, calls: list[ToolCall]) -> ToolCall | None:
    """Return the call that an edit comes from. In the Edit mode there is none."""
    editing = [call for call in calls[-100:] if call.name in EDITORS]
    naming = [call for call in editing if path in call.paths]
    unknown = [call for call in calls[-1:] if call.name not in ("read_file", "list_dir", "run_in_terminal")]
    return (naming or editing or unknown or [None])[-1]
