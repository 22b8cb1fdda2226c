"""This module reads and writes what is remembered of SSH hosts, and defines a fetch's report."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from . import times
from .agents import AGENTS, provider_named
from .places import Places, replacing
from .sync import Failure

WRITER = "backlore"
_PROMPTS, _PROMPT_CHARACTERS = 20, 200


class HostReport(Struct, rename="camel"):
    host: str
    # Its visible sessions in the store, and how many of them this fetch changed.
    sessions: int = 0
    committed: int = 0
    bytes_fetched: int = 0
    duration_ms: int = 0
    # Why the host could not be read to the end, and what to do about it.
    problem: str | None = None
    next_step: str | None = None
    failures: list[Failure] = []
    warnings: list[str] = []


class HostState(Struct, rename="camel"):
    synced_at: int | None = None
    problem: str | None = None
    # Of the host's listing, the archive and the config, after a fetch that left nothing to do.
    fingerprint: str | None = None


class WantedText(Struct):
    """This names the files on a host that may hold more of one session than the store does. The first is a log."""

    provider: str
    host: str
    paths: list[str]
    # "all" is all that there was at the last fetch.
    held: Literal["nothing", "part", "all"]


def host_states_folder(places: Places) -> Path:
    return places.state / "remotes"


def read_host_state(places: Places, host: str) -> HostState:
    try:
        return msgspec.json.decode(_state_path(places, host).read_bytes(), type=HostState)
    except (FileNotFoundError, msgspec.DecodeError):
        return HostState()


def write_host_state(places: Places, host: str, state: HostState) -> None:
    with replacing(_state_path(places, host), durable=False) as file:
        file.write(msgspec.json.encode(state))


def _state_path(places: Places, host: str) -> Path:
    return host_states_folder(places) / f"{host}.json"


class FragmentSession(Struct, rename="camel", kw_only=True):
    """A fragment lists a session in this form.

    `agent` is the hub's id of a known agent. Times are ISO 8601 in the local zone.
    """

    id: str
    title: str | None = None
    cwd: str | None = None
    created_at: str
    updated_at: str
    originator: str | None = None
    model: str | None = None
    size_bytes: int = 0
    file: str | None = None
    host: str
    source_root: str | None = None
    archived: bool = False
    remote: bool = True
    prompts: list[str] = []
    agent: str


class Fragment(Struct, rename="camel", kw_only=True):
    """A fragment lists one host's sessions in the hub's folder."""

    version: int = 1
    host: str
    remote_host_name: str | None = None
    generated_at: str
    files: int = 0
    bytes: int = 0
    duration_ms: int = 0
    sessions: list[FragmentSession] = []
    # WRITER if it was made from this store, which then holds all that it lists.
    writer: str | None = None


def fragment_folder(places: Places) -> Path:
    return places.hub / "remote"


def fragment_path(places: Places, host: str) -> Path:
    return fragment_folder(places) / f"remote-{host}.json"


def read_fragments(places: Places, warn: Callable[[str], None] = lambda warning: None) -> Iterator[Fragment]:
    """Yield every fragment, one at a time. A bad file or session costs only itself and a warning."""
    for path in sorted(fragment_folder(places).glob("remote-*.json")):
        try:
            fragment, skipped = _read(path)
        except (OSError, ValueError, RecursionError) as error:
            warn(f"{path} is skipped: {getattr(error, 'strerror', None) or error}.")
            continue
        if skipped:
            warn(f"{path}: {skipped} of its sessions lack an id or name an unknown agent, and are skipped.")
        yield fragment


def _read(path: Path) -> tuple[Fragment, int]:
    found = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
    if found.get("version", 1) != 1:
        raise ValueError(f"its version is {found['version']!r}, not 1")
    if type(listed := found.get("sessions")) is not list:
        raise ValueError("it has no list of sessions")
    host = _text(found, "host") or path.stem.removeprefix("remote-")
    generated_at = _time(found, "generatedAt") or times.local_text(path.stat().st_mtime_ns // 1_000_000)
    sessions = [session for item in listed if type(item) is dict and (session := _session(item, host, generated_at))]
    fragment = Fragment(
        host=host,
        remote_host_name=_text(found, "remoteHostName"),
        generated_at=generated_at,
        files=_count(found, "files") or len(sessions),
        bytes=_count(found, "bytes") or sum(session.size_bytes for session in sessions),
        duration_ms=_count(found, "durationMs"),
        sessions=sessions,
        writer=_text(found, "writer"),
    )
    return fragment, len(listed) - len(sessions)


def _session(found: dict[str, Any], host: str, generated_at: str) -> FragmentSession | None:
    id_, provider = _text(found, "id"), provider_named(_text(found, "agent") or "codex")
    if not id_ or not provider:
        return None
    created_at, updated_at = _time(found, "createdAt"), _time(found, "updatedAt")
    prompts = found["prompts"] if type(found.get("prompts")) is list else []
    return FragmentSession(
        id=id_,
        title=_text(found, "title"),
        cwd=_text(found, "cwd"),
        created_at=created_at or updated_at or generated_at,
        updated_at=updated_at or created_at or generated_at,
        originator=_text(found, "originator"),
        model=_text(found, "model"),
        size_bytes=_count(found, "sizeBytes"),
        file=_text(found, "file"),
        host=_text(found, "host") or host,
        source_root=_text(found, "sourceRoot"),
        archived=found.get("archived") is True,
        prompts=[prompt[:_PROMPT_CHARACTERS] for prompt in prompts if type(prompt) is str][:_PROMPTS],
        agent=AGENTS[provider].hub_id,
    )


def _text(found: dict[str, Any], key: str) -> str | None:
    return value if type(value := found.get(key)) is str and value.strip() else None


def _count(found: dict[str, Any], key: str) -> int:
    return value if type(value := found.get(key)) is int and 0 <= value < 1 << 63 else 0


def _time(found: dict[str, Any], key: str) -> str | None:
    at = times.recorded_time(found.get(key))
    return None if at is None else times.local_text(at)
