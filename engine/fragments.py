"""Writes each host's fragment from the store's visible sessions, so that none names an excluded one."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import msgspec

from ..schemas import times
from ..schemas.errors import NotIndexed
from ..schemas.fragments import WRITER, Fragment, FragmentSession, fragment_path, read_fragments
from ..schemas.places import Places, private_folder, replacing
from ..schemas.sources import LOG_ROLES, Version, by_name
from .hub.sessions import fitting_ids, hub_session
from .hub.streaming import encoded, object_with_list
from .sessions import Filters, session_at
from .store.snapshot import Snapshot, open_snapshot


def write_fragment(places: Places, host: str, address: str | None, duration_ms: int, at: str | None = None) -> int:
    """Returns how many sessions it lists."""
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
    """Brings those that Backlore wrote in line with the store. It needs no network."""
    for fragment in _own_fragments(places):
        write_fragment(places, fragment.host, fragment.remote_host_name, fragment.duration_ms, fragment.generated_at)


def remove_fragments(places: Places) -> None:
    """Those of other tools stay."""
    for fragment in _own_fragments(places):
        fragment_path(places, fragment.host).unlink()


def _own_fragments(places: Places) -> Iterator[Fragment]:
    return (f for f in read_fragments(places) if f.writer == WRITER and fragment_path(places, f.host).is_file())


def _without_sessions(fragment: Fragment) -> dict[str, object]:
    return {key: value for key, value in msgspec.to_builtins(fragment).items() if key != "sessions"}


def _logs_on(snapshot: Snapshot, host: str) -> dict[int, list[Version]]:
    """By visible session, newest first. A session counts even if the store reads another machine's copy."""
    paths: defaultdict[int, set[str]] = defaultdict(set)
    for file in snapshot.archive.present_files("host = ?", (host,)):
        if file.role in LOG_ROLES:
            paths[file.session].add(file.path)
    return {
        id_: [v for v in snapshot.archive.versions(id_) if v.host == host and v.path in paths[id_] and not v.superseded]
        for _, id_ in fitting_ids(snapshot, Filters())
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
