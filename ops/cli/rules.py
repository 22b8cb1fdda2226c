"""From what people type after `exclude` to a rule, and what the rule leaves."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ...engine.sessions import find_session, select_sessions
from ...engine.store.snapshot import open_snapshot
from ...schemas import paths
from ...schemas.agents import provider_named, required_provider
from ...schemas.config import load_config
from ...schemas.errors import NotFound, NotIndexed, NotReady, UsageError
from ...schemas.exclusions import same_value
from ...schemas.places import Places
from .terminal import counted

_LISTED_FOLDERS = 10


def value_of(places: Places, operation: str, kind: str, typed: str, *, bare_prefixes: bool) -> str:
    """As the config keeps it: a provider's own name, an absolute path, a session's whole id.

    Without `bare_prefixes` an id that has no agent before it is taken as it is, since a script may name a new one.
    """
    if kind == "provider":
        return required_provider(typed)
    if kind == "project":
        return typed if paths.is_absolute(paths.normalize(typed)) else os.path.abspath(os.path.expanduser(typed))
    agent, colon, rest = typed.partition(":")
    id_ = rest if colon and provider_named(agent) else typed
    if not id_:
        raise UsageError(f"No session's id follows {typed!r}.")
    rules = [same_value(kind, rule) for rule in load_config(places).exclude.sessions]
    if id_.lower() in rules or (id_ == typed and not bare_prefixes):
        return id_
    if operation == "add":
        with suppress(NotFound, NotIndexed, NotReady), open_snapshot(places) as snapshot:
            return find_session(snapshot, typed).native_id
    # An excluded session is no longer in the store, so only its rule knows its whole id.
    fitting = [rule for rule in rules if rule.startswith(id_.lower())]
    if len(fitting) > 1:
        raise UsageError(f"{typed!r} fits several rules: {', '.join(fitting)}.", "Give more of the id.")
    return fitting[0] if fitting else id_


def left_below(places: Places, project: str) -> Iterator[str]:
    """`--project` covers the folders below one, so people expect a rule to."""
    with open_snapshot(places) as snapshot:
        below = select_sessions(snapshot, "instr(cwd, ?) = 1", (paths.normalize(project).rstrip("/") + "/",))
    if folders := Counter(session.cwd for session in below):
        yield f"The store keeps {counted(len(below), 'session')} of folders below it. Each folder needs its own rule:"
        yield from (f"  {folder} ({count:,})" for folder, count in folders.most_common(_LISTED_FOLDERS))
        if len(folders) > _LISTED_FOLDERS:
            yield f"  …and {len(folders) - _LISTED_FOLDERS:,} more"
