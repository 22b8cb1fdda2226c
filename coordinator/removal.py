"""Taking things out of the store: by a rule, or all of it."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import apsw

from ..engine.store import layout
from ..engine.store.archive import Archive, HeldSession
from ..engine.store.database import storage_errors
from ..schemas.agents import session_name
from ..schemas.config import Exclusions, editing_config, load_config
from ..schemas.errors import ArchiveDamaged, BackloreError
from ..schemas.exclusions import Excluded, Rules, same_value
from ..schemas.places import Places
from ..schemas.sync import Outcome
from .exclusions import Enforcement
from .exports import remove_all
from .lock import writer_lock
from .only_copies import OnlyCopies
from .run import Run
from .sync import bring_up_to_date

_NAMED = 3


class RuleChange(NamedTuple):
    changed: bool
    exclusions: Exclusions
    # None if the store had no part in it.
    outcome: Outcome | None = None
    bytes_before: int = 0
    scanned: int = 0
    hidden: int = 0


def add_rule(places: Places, kind: str, value: str, *, force: bool) -> RuleChange:
    with writer_lock(places), storage_errors():
        config = load_config(places)
        values = getattr(config.exclude, f"{kind}s")
        if not places.archive.exists():
            return RuleChange(_add(places, kind, values, value), config.exclude)
        # Sessions that the index does not have yet are found by their directory only once it does.
        bring_up_to_date(places, Run(places, config, discover=lambda plan: None))
        index = layout.current_index(places)
        assert index
        new = Exclusions(**{f"{kind}s": [value]})
        enforcement = Enforcement(places, config, index, Rules(new), [], force=force)
        if enforcement.only_copies:
            raise _refusal(enforcement.only_copies, "Nothing was changed")
        changed = _add(places, kind, values, value)
        enforcement.rules = Rules(config.exclude)
        run, before = Run(places, config), layout.store_bytes(places)
        run.enforce(index, enforcement)
        return RuleChange(changed, config.exclude, run.outcome, before, enforcement.scanned, len(enforcement.to_erase))


def remove_rule(places: Places, kind: str, value: str) -> RuleChange:
    with writer_lock(places), storage_errors():
        config = load_config(places)
        values = getattr(config.exclude, f"{kind}s")
        kept = [other for other in values if same_value(kind, other) != same_value(kind, value)]
        if changed := kept != values:
            values[:] = kept
            _save(places, kind, kept)
        if not (changed and places.archive.exists()):
            return RuleChange(changed, config.exclude)
        run, before = Run(places, config), layout.store_bytes(places)
        bring_up_to_date(places, run)
        return RuleChange(changed, config.exclude, run.finish(), before)


def reset(places: Places, *, force: bool) -> bool:
    """Deletes the files that Backlore made, and no other. False if there were none."""
    if not layout.store_files(places):
        return False
    with writer_lock(places):
        if not force and places.archive.exists():
            try:
                with closing(Archive(places.archive)) as archive:
                    only_here = OnlyCopies(places, load_config(places), archive)
                    only_copies = [session for session in archive.sessions() if session in only_here]
            except (apsw.Error, ArchiveDamaged):
                problem = "The archive is damaged, and may be the only copy of some sessions."
                raise BackloreError(problem, "Add --force to delete it all the same.") from None
            if only_copies:
                raise _refusal(only_copies, "Nothing was deleted")
        remove_all(places)
        for file in layout.store_files(places):
            file.unlink(missing_ok=True)
    return True


def _add(places: Places, kind: str, values: list[str], value: str) -> bool:
    if same_value(kind, value) in {same_value(kind, other) for other in values}:
        return False
    values.append(value)
    _save(places, kind, values)
    return True


def _save(places: Places, kind: str, values: list[str]) -> None:
    with editing_config(places) as document:
        document.setdefault("exclude", {})
        document["exclude"][f"{kind}s"] = values


def _refusal(only_copies: Sequence[Excluded | HeldSession], consequence: str) -> BackloreError:
    count, names = len(only_copies), [session_name(*session[1:3]) for session in only_copies[:_NAMED]]
    return BackloreError(
        f"The store is the only copy of {count:,} session{'s' * (count != 1)}, in whole or in part: "
        f"{', '.join(names)}{' and others' * (count > _NAMED)}. {consequence}.",
        "Save what you need with `backlore restore` or `backlore export`, then add --force.",
    )
