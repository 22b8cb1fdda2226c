"""This module gives an event's metadata for timelines and evidence, with numbers as strings and no absent keys."""

from typing import Any

from ...schemas import paths
from ...schemas.facts import (
    POSITION_BITS,
    TRANSCRIPT_DETAILS,
    CapabilityKind,
    FileAction,
    FilePhase,
    Kind,
    Lifecycle,
    PathRole,
    Role,
    State,
)
from . import keys
from .events import Event
from .rollups import TOKEN_NUMBERS
from .snapshot import Snapshot

_TOKEN_KEYS = (
    "model",
    "inputTokens",
    "cachedInputTokens",
    "cacheWriteInputTokens",
    "outputTokens",
    "reasoningTokens",
    "totalTokens",
)
_TOKENS = f"SELECT model, {', '.join(TOKEN_NUMBERS[:6])} FROM tokens WHERE id = ?"
_CALL = """SELECT fingerprint, iif(result = ?3, exit_code, NULL), iif(result = ?3, duration_ms, NULL),
               EXISTS (SELECT 1 FROM files WHERE id = ?2)
           FROM uses WHERE id = ?1"""


def provider_state(state: int) -> str:
    """Name a result's state. A cancelled one is `unknown`, since the formats have no word for it."""
    return State.names[State.UNKNOWN if state == State.CANCELLED else state]


def metadata_of(snapshot: Snapshot, event: Event) -> dict[str, Any]:
    kind = event.kind
    metadata = {key: value for key, value in event.details.items() if key not in TRANSCRIPT_DETAILS}
    if event.role is not None:
        metadata["role"] = Role.names[event.role]
    elif kind in (Kind.CAPABILITY_INVOCATION, Kind.CAPABILITY_RESULT):
        metadata |= _of_call(snapshot, event)
    elif kind == Kind.TOKEN_USAGE:
        stated = zip(_TOKEN_KEYS, snapshot.value(_TOKENS, (event.id,)), strict=True)
        metadata |= {"usageScope": "delta"} | {key: str(value) for key, value in stated if value is not None}
    elif kind in (Kind.TURN_LIFECYCLE, Kind.SESSION_LIFECYCLE) and event.state is not None:
        metadata["lifecycleState"] = Lifecycle.names[event.state]
    elif kind in (Kind.SKILL_LOAD, Kind.SKILL_CATALOG_ENTRY):
        metadata["capabilityKey"] = keys.capability_key(event.provider, CapabilityKind.SKILL, event.tool)
    return metadata


def file_activities(snapshot: Snapshot, event: Event) -> list[dict[str, Any]]:
    rows = snapshot.rows(
        "SELECT action, phase, role, path, raw_path, relative_path FROM files WHERE id = ? ORDER BY ordinal",
        (event.id,),
    )
    return [
        {
            "action": FileAction.names[action],
            "phase": FilePhase.names[phase],
            "pathRole": PathRole.names[role],
            "rawPath": raw_path or path,
            "normalizedPath": path,
            "relativePath": relative_path,
            "absolute": paths.is_absolute(path),
            "projectRelative": event.project_key is not None and relative_path is not None,
        }
        for action, phase, role, path, raw_path, relative_path in rows
    ]


def _of_call(snapshot: Snapshot, event: Event) -> dict[str, Any]:
    known: dict[str, Any] = {}
    fingerprint = exit_code = duration_ms = None
    if event.call is not None:
        use = event.session << POSITION_BITS | event.call
        fingerprint, exit_code, duration_ms, has_files = snapshot.value(_CALL, (use, event.id, event.position))
        known["capabilityKey"] = keys.capability_key(event.provider, CapabilityKind.TOOL, event.tool)
        known["correlationDigest"] = keys.row_key("correlation", event.session_key, event.call)
        if has_files:
            known["fileActivities"] = file_activities(snapshot, event)
    if event.state is None:
        return known | ({"inputFingerprint": fingerprint.hex()} if fingerprint else {})
    numbers = {"exitCode": exit_code, "durationMs": duration_ms, "outputBytes": event.size}
    known |= {key: str(value) for key, value in numbers.items() if value is not None}
    known["providerState"] = provider_state(event.state)
    if event.state == State.FAILED:
        known["errorSignatureVersion"] = "error-signature@1"
        known["errorSignature"] = snapshot.value("SELECT signature FROM errors WHERE id = ?", (event.id,))
    return known
