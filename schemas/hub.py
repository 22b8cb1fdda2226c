"""The hub's sessions and transcripts. Times are ISO 8601 in the local zone."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType


class HubSession(Struct, rename="camel"):
    id: str
    agent: str
    title: str
    cwd: str | None
    originator: str | None
    model: str | None
    file: str | None
    size_bytes: int
    created_at: str
    updated_at: str
    remote: bool
    host: str | None
    message_count: int
    user_prompt_count: int
    has_tool_calls: bool
    duplicate_files: list[str]
    prompts: list[str]
    extra: dict[str, Any]


class SessionList(Struct):
    total: int
    sessions: list[HubSession]


class Message(Struct, rename="camel"):
    role: Literal["user", "assistant", "tool", "agent", "note"]
    kind: Literal["message", "tool_call", "tool_output", "agent_message"]
    ts: str | None
    name: str | None
    text: str
    truncated: bool
    # What `show --around` and a search hit's `position` refer to.
    position: int | None = None


class Transcript(Struct, rename="camel"):
    id: str
    agent: str
    title: str
    cwd: str | None
    model: str | None
    created_at: str
    updated_at: str
    file: str | None
    messages: list[Message]
    message_count: int
    user_prompt_count: int
    has_tool_calls: bool
    truncated: bool
    bad_lines: int
    stale: bool
    remote: bool | UnsetType = UNSET
    host: str | UnsetType = UNSET
    fetch_ms: int | UnsetType = UNSET
    summary_only: bool | UnsetType = UNSET
