"""What a fetch from an SSH host reports, and what is remembered of it."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from .places import Places, replacing
from .sync import Failure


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
    """The files on a host that may hold more of one session than the store does. The first is a log."""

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
