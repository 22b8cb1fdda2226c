"""This module writes each host's fragment from the store's visible sessions, so that none names an excluded one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Literal

import msgspec

from ....schemas import times
from ....schemas.agents import provider_named, required_provider
from ....schemas.config import HOST_NAME, load_config
from ....schemas.errors import NotFound, NotIndexed
from ....schemas.json_text import encoded, object_with_list
from ....schemas.places import Places, private_folder, replacing
from ....schemas.remotes import (
    WRITER,
    Fragment,
    FragmentSession,
    WantedText,
    fragment_path,
    read_fragments,
    read_host_state,
)
from ....schemas.sources import LOG_ROLES, Version, by_name
from ...model.filters import Filters, Subset
from ...model.sessions import find_session, session_at
from ...store.snapshot import Snapshot, open_snapshot
from .catalog import hub_session


def write_fragment(places: Places, host: str, address: str | None, duration_ms: int, at: str | None = None) -> int:
    """Write a host's fragment, and return how many sessions it lists."""
    with ExitStack() as stack:
        snapshot = None
        with suppress(NotIndexed):
            snapshot = stack.enter_context(open_snapshot(places))
        logs = _logs_on(snapshot, host) if snapshot else {}
        fragment = Fragment(
            host=host,
            remote_host_name=address,
            generated_at=at or times.local_text(times.now()),
            files=sum(map(len, logs.values())),
            bytes=sum(log.file_size for copies in logs.values() for log in copies),
            duration_ms=duration_ms,
            writer=WRITER,
        )
        sessions = encoded(_sessions(snapshot, logs) if snapshot else ())
        private_folder(places.hub)
        with replacing(fragment_path(places, host), durable=False) as file:
            file.writelines(object_with_list(_without_sessions(fragment), "sessions", sessions))
            file.write(b"\n")
    return len(logs)


def rewrite_fragments(places: Places) -> None:
    """Bring the fragments that Backlore wrote in line with the store. It needs no network."""
    for fragment in _own_fragments(places):
        write_fragment(places, fragment.host, fragment.remote_host_name, fragment.duration_ms, fragment.generated_at)


def remove_fragments(places: Places) -> None:
    """Remove the fragments that Backlore wrote. Those of other tools stay."""
    for fragment in _own_fragments(places):
        fragment_path(places, fragment.host).unlink()


def _own_fragments(places: Places) -> Iterator[Fragment]:
    return (f for f in read_fragments(places) if f.writer == WRITER and fragment_path(places, f.host).is_file())


def _without_sessions(fragment: Fragment) -> dict[str, object]:
    return {key: value for key, value in msgspec.to_builtins(fragment).items() if key != "sessions"}


def _logs_on(snapshot: Snapshot, host: str) -> dict[int, list[Version]]:
    """Return a host's logs by visible session, newest first, even if the store reads another machine's copy."""
    paths: defaultdict[int, set[str]] = defaultdict(set)
    for file in snapshot.archive.present_files("host = ?", (host,)):
        if file.role in LOG_ROLES:
            paths[file.session].add(file.path)
    return {
        id_: [v for v in snapshot.archive.versions(id_) if v.host == host and v.path in paths[id_] and not v.superseded]
        for _, id_, _ in Subset(snapshot, Filters()).newest_sessions()
        if id_ in paths
    }


def _sessions(snapshot: Snapshot, logs: dict[int, list[Version]]) -> Iterator[FragmentSession]:
    for id_, copies in logs.items():
        listed, read = hub_session(snapshot, session_at(snapshot, id_)), [group[0] for group in by_name(copies)]
        yield FragmentSession(
            id=listed.id,
            title=listed.title,
            cwd=listed.cwd,
            created_at=listed.created_at,
            updated_at=listed.updated_at,
            originator=listed.originator,
            model=listed.model,
            size_bytes=sum(log.file_size for log in read),
            file=read[-1].path,
            host=read[-1].host,
            source_root=listed.extra.get("sourceRoot"),
            archived=listed.extra.get("archived", False),
            prompts=listed.prompts,
            agent=listed.agent,
        )


def wanted_text(places: Places, name: str) -> WantedText | None:
    """Say what to fetch of a remote session.

    Return None if there is no host to ask: for a local session, a removed host, or an unknown name.
    """
    try:
        with open_snapshot(places) as snapshot:
            session = find_session(snapshot, name)
            if session.host is None:
                return None
            followed = [group[0] for group in by_name(snapshot.archive.versions(session.id))]
            held = [v for v in followed if v.host == session.host and v.present and v.role != "extra"]
    except (NotFound, NotIndexed):
        return _wanted(_listed_by_others(places, name), "nothing")
    if remote := load_config(places).remotes.get(session.host):
        files = sorted((v for v in held if v.form != "extract"), key=lambda version: version.role not in LOG_ROLES)
        paths = [version.path for version in files]
        if any(version.gap_at is not None for version in files):
            return WantedText(session.provider, session.host, paths, "part")
        # It may have grown since, which is not worth a wait for a host that is down or is meant to be read offline.
        is_worth_asking = paths and not remote.full and not read_host_state(places, session.host).problem
        return WantedText(session.provider, session.host, paths, "all") if is_worth_asking else None
    listed = _listed_by_others(places, session.name)
    has_grown = listed and listed.size_bytes > sum(version.file_size for version in held if version.role in LOG_ROLES)
    return _wanted(listed, "part") if has_grown else None


def _listed_by_others(places: Places, name: str) -> FragmentSession | None:
    """Return the session of another tool's fragment that has this id, or the only one whose id begins so."""
    agent, _, rest = name.strip().partition(":")
    provider = provider_named(agent) if rest else None
    id_ = (rest if provider else name.strip()).lower()
    fitting = [
        session
        for fragment in read_fragments(places)
        if fragment.writer != WRITER
        for session in fragment.sessions
        if id_ and session.id.lower().startswith(id_) and provider in (None, provider_named(session.agent))
    ]
    fitting = [session for session in fitting if session.id.lower() == id_] or fitting
    if len({session.id.lower() for session in fitting}) != 1:
        return None
    return max(fitting, key=lambda session: session.size_bytes)


def _wanted(listed: FragmentSession | None, held: Literal["nothing", "part"]) -> WantedText | None:
    if listed and listed.file and re.match(HOST_NAME, listed.host):
        return WantedText(required_provider(listed.agent), listed.host, [listed.file], held)
    return None
