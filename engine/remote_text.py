"""What a host has of a session that the store has not."""

import re
from typing import Literal

from ..schemas.agents import provider_named, required_provider
from ..schemas.config import HOST_NAME, load_config
from ..schemas.errors import NotFound, NotIndexed
from ..schemas.fragments import WRITER, FragmentSession, read_fragments
from ..schemas.places import Places
from ..schemas.remotes import WantedText, read_host_state
from ..schemas.sources import LOG_ROLES, by_name
from .sessions import find_session
from .store.snapshot import open_snapshot


def wanted_text(places: Places, name: str) -> WantedText | None:
    """None if there is no host to ask: for a local session, a removed host, or a name that nothing has."""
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


def _wanted(listed: FragmentSession | None, held: Literal["nothing", "part"]) -> WantedText | None:
    if listed and listed.file and re.match(HOST_NAME, listed.host):
        return WantedText(required_provider(listed.agent), listed.host, [listed.file], held)
    return None
