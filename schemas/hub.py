"""This module defines the hub's index, transcripts and board. Times are ISO 8601 in the local zone."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field

HUB_INDEX_VERSION = 5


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


class ListedSession(HubSession):
    """`list --json` gives each session Backlore's common keys beside the hub's."""

    session: str
    project: str | None
    started_at: str
    ended_at: str
    starred: bool
    tags: list[str]


class SessionList(Struct):
    total: int
    sessions: list[ListedSession]


class HubSource(Struct):
    id: str
    label: str
    order: int
    detected: bool
    sessions: int
    files: int
    bytes: int
    ms: int
    # Set if nothing of this agent could be read.
    error: str | None
    warnings: int


class AgentCounts(Struct, rename="camel"):
    sessions: int
    remote: int
    with_prompts: int


class HubStats(Struct, rename="camel"):
    files: int
    sessions: int
    duplicates: int
    unreadable: int
    bad_lines: int
    bad_lines_scope: Literal["head", "full"]
    window_truncations: int
    total_bytes: int
    groups: int
    remote_sessions: int
    remote_files: int
    remote_bytes: int
    remote_shadows_local: int
    with_prompts: int
    prompt_total: int
    scan_ms: int
    by_agent: dict[str, AgentCounts]


class Overview(Struct, rename="camel"):
    """The overview is the index without its groups. The version stands first, where the guard looks for it."""

    version: int
    generated_at: str
    sources: list[HubSource]
    hosts: list[str]
    stats: HubStats
    warnings: list[str]


class StatsReport(Struct, rename="camel"):
    generated_at: str
    version: int
    stats: HubStats
    sources: list[HubSource]
    warnings: list[str]


class Message(Struct, rename="camel"):
    role: Literal["user", "assistant", "tool", "agent", "note"]
    kind: Literal["message", "tool_call", "tool_output", "agent_message"]
    ts: str | None
    name: str | None
    text: str
    truncated: bool
    # What `show --around` and a search hit's `position` refer to.
    position: int | None = None
    # Of a tool's output: the position of its call.
    call: int | UnsetType = UNSET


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
    # Backlore's common keys, which only `show --json` has.
    session: str | UnsetType = UNSET
    project: str | UnsetType | None = UNSET
    started_at: str | UnsetType = UNSET
    ended_at: str | UnsetType = UNSET


class BoardEntry(Struct):
    id: str
    at: str
    agent: str
    kind: str
    title: str
    body: str
    tags: list[str]
    refs: list[str]
    # None for an entry that is seen from every project.
    cwd: str | None
    # Of a hand-off that is no longer open: the entry that took it up. It is worked out, and never stored.
    closed_by: str | UnsetType = field(default=UNSET, name="closedBy")


class Shared(Struct, omit_defaults=True):
    entry: BoardEntry
    # What was cut to fit.
    warnings: list[str] = []


class Board(Struct, rename="camel", omit_defaults=True):
    entries: list[BoardEntry]
    # `total`, `counts` and `agents` are of the entries that fit the filters, `all` of the file.
    total: int
    all: int
    counts: dict[str, int]
    agents: dict[str, int]
    bad_lines: int
    # Which lines were skipped or could not be dated, and why.
    warnings: list[str] = []


class Digest(Struct, omit_defaults=True):
    count: int
    markdown: str
    entries: list[BoardEntry]
    warnings: list[str] = []
