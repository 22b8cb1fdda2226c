"""This module checks what a user cannot see: the config, each agent's folders, and the store. It changes nothing."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from ..engine.model import status
from ..engine.store import database, layout
from ..engine.store.snapshot import open_snapshot
from ..schemas import times
from ..schemas.agents import AGENTS, INBOX
from ..schemas.config import Config, load_config
from ..schemas.disk import LocalDisk
from ..schemas.errors import BackloreError, ConfigError, SecretMissing
from ..schemas.maintenance import Finding
from ..schemas.places import Places
from ..schemas.sources import LOG_ROLES
from ..schemas.text import counted
from ..workers.providers import PROVIDERS
from ..workers.providers.base import Search
from .exclusions import rule_warnings
from .roots import local_roots, root_warnings, windows_side_roots

# Claude Code deletes a log after 30 days.
_DAYS_WITHOUT_SYNC = 7


def checkup(places: Places) -> Iterator[Finding]:
    """Yield the findings of `doctor` about the config, the agents and the store."""
    try:
        config = load_config(places)
        yield from _config(places, config)
    except ConfigError as error:
        config = Config()
        yield Finding("config", "problem", f"{error.problem} No sync runs until it is mended.", error.next_step)
    yield from _agents(places, config)
    yield from _windows_side(places, config)
    yield from _store(places)


def _config(places: Places, config: Config) -> Iterator[Finding]:
    warnings = root_warnings(places, config)
    if (index := layout.current_index(places)) and layout.is_current(places):
        with suppress(BackloreError), database.storage_errors():
            warnings += rule_warnings(places, config, index)
    yield from (Finding("config", "warning", warning, f"Edit {places.config}.") for warning in warnings)
    if not warnings:
        absent = "There is no config.toml, and none is needed."
        yield Finding("config", "ok", f"{places.config} is valid." if places.config.exists() else absent)


def _agents(places: Places, config: Config) -> Iterator[Finding]:
    absent, last = [], layout.read_last_sync(places)
    for provider, roots in local_roots(places, config).items():
        disk, name, warnings = LocalDisk(), AGENTS[provider].hub_id, list[str]()
        count, newest = 0, 0
        for source in PROVIDERS[provider].discover(Search(disk, roots, lambda info: None, warnings.append)):
            if source.role in LOG_ROLES:
                count, newest = count + 1, max(newest, source.modified_at)
        for path, cause in disk.unreachable.items():
            yield Finding("agents", "problem", f"{name}: {path} cannot be read ({cause}).", "Check its permissions.")
        yield from (Finding("agents", "warning", f"{name}: {warning}", "Check that file.") for warning in warnings)
        folders = ", ".join(root for root in roots if os.path.exists(root))
        if count:
            text = f"{name}: {counted(count, 'log')} in {folders}; the newest is from {_age(newest)}."
            if not last or newest > last.finished_at + times.DAY:
                yield Finding("agents", "warning", f"{text} The store does not have it yet.", "Run `backlore sync`.")
            else:
                yield Finding("agents", "ok", text)
        elif folders and provider != INBOX:
            next_step = f"If you use it, name the folder of its logs under [roots] in {places.config}."
            yield Finding("agents", "note", f"{name}: {folders} holds no log.", next_step)
        elif provider != INBOX:
            absent.append(name)
    if absent:
        next_step = f"If you use one, name its folder under [roots] in {places.config}."
        yield Finding("agents", "note", f"No folder was found of {', '.join(absent)}.", next_step)


def _windows_side(places: Places, config: Config) -> Iterator[Finding]:
    for provider, roots in windows_side_roots(places, config).items():
        name = AGENTS[provider].hub_id
        text = f"{name}: Windows has logs in {', '.join(roots)}, which are not read."
        line = f"{name} = {json.dumps(roots, ensure_ascii=False)}"
        yield Finding("agents", "note", text, f"To read them, add `{line}` under [roots] in {places.config}.")


def _store(places: Places) -> Iterator[Finding]:
    result, damage = status.store_status(places, verify=True)
    yield from damage
    if result.state in ("empty", "not-indexed"):
        yield Finding("store", "problem", "There is no store yet.", "Run `backlore sync`.")
    elif result.state == "origin-secret-missing":
        yield Finding("store", "problem", "The store's origin secret is missing or damaged.", SecretMissing.next_step)
    elif result.state == "ready":
        yield Finding("store", "ok", f"Every byte of the archive in {places.state} is intact, and so is the index.")
    yield from status.set_aside_findings(places)
    if last := layout.read_last_sync(places):
        for failure in last.failures:
            state, level = ("Archived, but not indexed", "warning") if failure.archived else ("Not read", "problem")
            yield Finding("store", level, f"{state}: {failure.text}", "Mend the cause, and run `backlore sync`.")
        if times.now() - last.finished_at > _DAYS_WITHOUT_SYNC * times.DAY:
            text = f"The last sync was {_age(last.finished_at)}, and agents delete old logs."
            yield Finding("store", "problem", text, "Run `backlore sync`.")
    with suppress(BackloreError), open_snapshot(places) as snapshot:
        yield from status.edit_findings(snapshot)
        for drift in status.format_drift(snapshot):
            next_step = "Upgrade Backlore: the records are archived, and a release that knows them reads them."
            yield Finding("agents", "warning", f"{drift.text}, a kind of record that is not understood.", next_step)
        if only_here := sum(agent.only_here for agent in status.agent_statuses(snapshot)):
            text = f"The store is the only copy of {counted(only_here, 'session')}."
            yield Finding("store", "note", text, "`backlore backup FILE` keeps a second one.")


def _age(at: int) -> str:
    return times.age_text(at, times.now())
