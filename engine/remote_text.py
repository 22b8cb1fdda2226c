"""What a host has of a session that the store has not."""

import re

from ..schemas.agents import provider_named, required_provider
from ..schemas.config import HOST_NAME, load_config
from ..schemas.errors import NotFound, NotIndexed
from ..schemas.fragments import WRITER, FragmentSession, read_fragments
from ..schemas.places import Places
from ..schemas.remotes import WantedText
from ..schemas.sources import LOG_ROLES, winners
from .sessions import find_session
from .store.snapshot import open_snapshot


def wanted_text(places: Places, name: str) -> WantedText | None:
    """None if the store holds all there is, if the host has been removed, or if nothing has that name."""
    try:
        with open_snapshot(places) as snapshot:
            session = find_session(snapshot, name)
            if session.host is None:
                return None
            held = [v for v in winners(snapshot.archive.versions(session.id)) if v.host == session.host and v.present]
    except (NotFound, NotIndexed):
        return _wanted(_listed_by_others(places, name), stale=False)
    if session.host in load_config(places).remotes:
        paths = [version.path for version in held if version.gap_at is not None]
        return WantedText(session.provider, session.host, paths, stale=True) if paths else None
    listed = _listed_by_others(places, session.name)
    has_grown = listed and listed.size_bytes > sum(version.file_size for version in held if version.role in LOG_ROLES)
    return _wanted(listed, stale=True) if has_grown else None


def _listed_by_others(places: Places, name: str) -> FragmentSession | None:
    """The session of another tool's fragment that has this id, or the only one whose id begins so."""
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


def _wanted(listed: FragmentSession | None, *, stale: bool) -> WantedText | None:
    if listed and listed.file and re.match(HOST_NAME, listed.host):
        return WantedText(required_provider(listed.agent), listed.host, [listed.file], stale)
    return None
