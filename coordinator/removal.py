"""This module takes things out of the store: what a rule excludes, versions of a session's files, or everything."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import apsw
import msgspec

from ..engine.store import health, layout
from ..engine.store.archive import Archive, HeldSession, SessionBytes
from ..engine.store.checkpoints import Checkpoints
from ..engine.store.database import storage_errors, transaction
from ..engine.store.purge import Purge
from ..schemas.agents import session_name
from ..schemas.config import Exclusions, editing_config, load_config
from ..schemas.errors import ArchiveDamaged, BackloreError, UsageError
from ..schemas.exclusions import Excluded, Rules, WholeProject, same_value
from ..schemas.places import Places
from ..schemas.sources import Version
from ..schemas.sync import Outcome
from ..schemas.text import counted
from .exclusions import Enforcement
from .exports import remove_all, rewrite_all
from .lock import writer_lock
from .only_copies import OnlyCopies
from .restore import find_held
from .run import Run
from .sync import bring_up_to_date, index_archive

_NAMED_SESSIONS = 3


class RuleChange(NamedTuple):
    changed: bool
    exclusions: Exclusions
    # None if the store had no part in it.
    outcome: Outcome | None = None
    secret_epoch: str = ""
    bytes_before: int = 0
    scanned: int = 0
    hidden: int = 0


def add_rule(places: Places, kind: str, value: str, whole: WholeProject | None = None, *, force: bool) -> RuleChange:
    """Exclude an agent, a session or a folder. With `whole`, the folder stands for its project."""
    with writer_lock(places), storage_errors():
        config, new = load_config(places), msgspec.convert({f"{kind}s": [value]}, Exclusions)
        if whole:
            new.with_folders = {value: whole.folders}
        if not places.archive.exists():
            return RuleChange(_add(places, config.exclude, kind, value, whole), config.exclude)
        # Sessions that the index does not have yet are found by their directory only once it does.
        index = index_archive(places, config)
        enforcement = Enforcement(places, config, index, Rules(new), [], force=force)
        if enforcement.only_copies:
            raise _refusal(enforcement.only_copies, "Nothing was changed")
        changed = _add(places, config.exclude, kind, value, whole)
        enforcement.rules = Rules(config.exclude)
        run, before = Run(places, config), layout.store_bytes(places)
        run.enforce(index, enforcement)
        counts = (enforcement.scanned, len(enforcement.to_erase))
        return RuleChange(changed, config.exclude, run.outcome, layout.secret_epoch(places), before, *counts)


def remove_rule(places: Places, kind: str, value: str) -> RuleChange:
    """Remove an exclusion from the config, and sync what it had kept out."""
    with writer_lock(places), storage_errors():
        config = load_config(places)
        rules, before = config.exclude, msgspec.to_builtins(config.exclude)

        def kept(values: list[str]) -> list[str]:
            return [other for other in values if same_value(kind, other) != same_value(kind, value)]

        setattr(rules, f"{kind}s", kept(getattr(rules, f"{kind}s")))
        if kind == "project" and rules.with_folders:
            rules.with_folders = {
                main: kept(more) for main, more in rules.with_folders.items() if main in rules.projects
            }
        if changed := msgspec.to_builtins(rules) != before:
            _save(places, kind, rules)
        if not (changed and places.archive.exists()):
            return RuleChange(changed, rules)
        run, size = Run(places, config), layout.store_bytes(places)
        bring_up_to_date(places, run)
        return RuleChange(changed, rules, run.finish(), layout.secret_epoch(places), size)


def reset(places: Places, *, force: bool) -> bool:
    """Delete the files that Backlore made, and no other. Return False if there were none."""
    if not (layout.store_files(places) or places.set_aside.exists()):
        return False
    with writer_lock(places):
        if not force:
            _require_no_only_copy(places)
        layout.require_closed(layout.store_files(places))
        remove_all(places)
        shutil.rmtree(places.set_aside, ignore_errors=True)
        for file in layout.store_files(places):
            file.unlink(missing_ok=True)
    return True


def _require_no_only_copy(places: Places) -> None:
    """Raise if deleting the store could lose a session for good."""
    if places.archive.exists():
        try:
            with (
                closing(Archive(places.archive)) as archive,
                closing(OnlyCopies(places, load_config(places), archive)) as only_here,
            ):
                health.require_sound_records(archive)
                only_copies = [session for session in archive.sessions() if session in only_here]
        except (apsw.Error, ArchiveDamaged):
            problem = "The archive is damaged, and may be the only copy of some sessions."
            next_step = "`backlore reindex` saves what can be read; --force deletes it all the same."
            raise BackloreError(problem, next_step) from None
        if only_copies:
            raise _refusal(only_copies, "Nothing was deleted")
    if places.set_aside.exists():
        problem = f"{places.set_aside} holds files that a repair replaced, and may be the only trace of some sessions."
        raise BackloreError(problem, "Move it away, or add --force to delete it too.")


def erase_versions(places: Places, name: str, numbers: list[int], *, force: bool) -> tuple[HeldSession, list[Version]]:
    """Erase versions of a session's files for good: by default, those whose text an edit has taken out of the log."""
    with writer_lock(places), storage_errors():
        config = load_config(places)
        index = index_archive(places, config)
        with closing(Archive(places.archive, write=True)) as archive, closing(Checkpoints(index)) as indexed:
            session = find_held(archive, name)
            versions = _to_erase(session, archive.trusted_versions(session.id), numbers, indexed, force=force)
            if not force:
                _require_others_whole(archive, session, versions)
            with transaction(archive.db):
                for version in versions:
                    archive.erase_version(session, version)
        index = index_archive(places, config)
        rewrite_all(places)
        with closing(Purge(places, index)) as store:
            if not (store.compact() and store.empty_logs()):
                again = " ".join(["backlore erase", session.name, *(f"--version {v.number}" for v in versions)])
                problem = "The version is gone from the store, but its bytes are not yet overwritten."
                next_step = f"End the program that reads the store, or free some space. Then run `{again}`."
                raise BackloreError(problem, next_step, code="TS_INSIGHTS_PURGE_PENDING")
        return session, versions


def _to_erase(
    session: HeldSession, versions: list[Version], numbers: list[int], indexed: Checkpoints, *, force: bool
) -> list[Version]:
    by_number, listing = {version.number: version for version in versions}, f"backlore restore {session.name} --list"
    if not (numbers := numbers or indexed.edited_versions(session.id)):
        problem = f"No text was edited out of {session.name}."
        raise UsageError(problem, f"Name a version with --version; see `{listing}`.")
    for number in numbers:
        if number not in by_number:
            raise UsageError(f"{session.name} has no version {number}.", f"See `{listing}`.")
        if by_number[number].is_live:
            problem = f"Version {number} is what {by_number[number].path} held at the last sync, so it would come back."
            raise UsageError(problem, "Edit the file and sync first, or use `backlore exclude add session`.")
        if not force and indexed.has_events_from(session.id, number):
            problem = f"Version {number} also has lines that no log has any more. Nothing was erased."
            next_step = f"Save it with `backlore restore --version {number} --to DIR`, then add --force."
            raise BackloreError(problem, next_step)
    return [by_number[number] for number in dict.fromkeys(numbers)]


def _require_others_whole(archive: Archive, session: HeldSession, erased: list[Version]) -> None:
    """Raise if a version that would stay is damaged, since one that would go may have its lost bytes."""
    held, names = SessionBytes(archive, session.id), {version.name for version in erased}
    for version in archive.versions(session.id):
        if version.name in names and version.role != "erased" and version not in erased and not held.is_whole(version):
            problem = f"Version {version.number} is damaged, and the others may have what it lost. Nothing was erased."
            raise BackloreError(problem, "Mend it with `backlore reindex` or `backlore import`, or add --force.")


def _add(places: Places, rules: Exclusions, kind: str, value: str, whole: WholeProject | None) -> bool:
    values, before = getattr(rules, f"{kind}s"), msgspec.to_builtins(rules)
    if not (known := next((other for other in values if same_value(kind, other) == same_value(kind, value)), None)):
        values.append(known := value)
    if whole:
        listed = rules.with_folders or {}
        rules.with_folders = listed | {known: sorted({*listed.get(known, ()), *whole.folders})}
        if whole.repository is not None:
            rules.with_repository = (rules.with_repository or {}) | {known: whole.repository}
    if changed := msgspec.to_builtins(rules) != before:
        _save(places, kind, rules)
    return changed


def _save(places: Places, kind: str, rules: Exclusions) -> None:
    with editing_config(places) as document:
        document.setdefault("exclude", {})
        table = document["exclude"]
        table[f"{kind}s"] = getattr(rules, f"{kind}s")
        for key in ("with_folders", "with_repository") if kind == "project" else ():
            if kept := {main: value for main, value in (getattr(rules, key) or {}).items() if main in rules.projects}:
                table[key] = kept
            else:
                table.pop(key, None)


def _refusal(only_copies: Sequence[Excluded | HeldSession], consequence: str) -> BackloreError:
    count, names = len(only_copies), [session_name(*session[1:3]) for session in only_copies[:_NAMED_SESSIONS]]
    return BackloreError(
        f"The store is the only copy of {counted(count, 'session')}, in whole or in part: "
        f"{', '.join(names)}{' and others' if count > _NAMED_SESSIONS else ''}. {consequence}.",
        "Save them with `backlore backup FILE` or `backlore restore`, then add --force.",
    )
