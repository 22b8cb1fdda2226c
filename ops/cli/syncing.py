"""This module runs a sync for a command, and shows its progress and its outcome."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ...schemas.config import Config, load_config
from ...schemas.errors import BackloreError, NotFound, NotIndexed
from ...schemas.places import Places
from ...schemas.sync import Drift, Outcome, Progress
from ...schemas.text import clean, counted
from .terminal import paint, print_json, size_text, up_to_date_text

if TYPE_CHECKING:
    from ...coordinator.run import Listener

PURGE_PENDING = (
    "Excluded sessions are hidden, but not erased yet: a program is still reading the store, "
    "or the disk has less free space than twice its largest file."
)
_REDRAW_SECONDS = 0.1
_LISTED = 10
SKIPPED_LINES = {"invalid-json-record": "not valid JSON", "oversized-json-record": "too large to parse"}


def run_sync(format_: str, *, memory: int | None = None, workers: int | None = None) -> Outcome:
    from ...coordinator.sync import sync

    places = Places.from_environment()
    config = configured(places, memory=memory, workers=workers)
    with progress_shown(format_) as listener:
        outcome = sync(places, config, listener)
    if format_ == "text":
        print("\n".join(summary(outcome, places, config)))
    elif outcome.interrupted:
        problem = "The sync was interrupted; what it had committed is kept."
        raise BackloreError(problem, "Run `backlore insights sync`.", code="TS_INSIGHTS_ENGINE_UNAVAILABLE")
    else:
        from ...schemas.maintenance import SyncResult

        print_json(SyncResult.of(outcome))
    if outcome.interrupted:
        raise KeyboardInterrupt
    return outcome


def upgrade_store() -> None:
    """Make the store of an earlier release readable, so that scripts keep working before the next sync."""

    from ...engine.library import Library

    places = Places.from_environment()
    if Library(places).needs_upgrade and os.access(places.state, os.W_OK):
        from ...coordinator.sync import upgrade

        if sys.stderr.isatty():
            print("Rebuilding the index for this release of Backlore, once.", file=sys.stderr)
        with progress_shown("text") as listener:
            if upgrade(places, configured(places), listener).interrupted:
                raise KeyboardInterrupt


def tell_if_filling() -> None:
    from ...engine.library import Library

    if notice := Library.open().filling_notice:
        print(notice, file=sys.stderr)


def sync_if_stale(session: str) -> None:
    """Sync if a session is unknown or its log has grown, as it has when its agent has only just stopped."""
    from ...coordinator.sync import sync
    from ...engine.library import Library

    with Library.open() as library, suppress(NotFound, NotIndexed):
        if not library.transcript(session).is_stale:
            return
    with progress_shown("text") as listener:
        sync(library.places, configured(library.places), listener)


def configured(places: Places, *, memory: int | None = None, workers: int | None = None) -> Config:
    """Load the config, and override it with the options that were given."""
    config = load_config(places)
    config.memory_mib, config.workers = memory or config.memory_mib, workers or config.workers
    return config


@contextmanager
def progress_shown(format_: str) -> Iterator["Listener"]:
    """Yield a listener that prints JSON lines, draws a bar on a terminal, or shows nothing."""
    if format_ == "jsonl":
        yield _throttled(print_json)
    elif format_ == "text" and sys.stderr.isatty():
        try:
            yield _throttled(_draw_bar)
        finally:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    else:
        yield lambda progress: None


def _throttled(show: Callable[[Progress], None]) -> "Listener":
    shown_at, shown_phase = 0.0, None

    def listener(progress: Progress) -> None:
        nonlocal shown_at, shown_phase
        if progress.phase != shown_phase or time.monotonic() - shown_at > _REDRAW_SECONDS:
            shown_at, shown_phase = time.monotonic(), progress.phase
            show(progress)

    return listener


def _draw_bar(progress: Progress) -> None:
    line = "Looking for sessions…"
    if progress.planned:
        done = progress.committed + progress.failed
        share = progress.bytes_processed / progress.bytes_total if progress.bytes_total else done / progress.planned
        bar = ("━" * round(share * 24)).ljust(24, "╌")
        sizes = f"{size_text(progress.bytes_processed)} of {size_text(progress.bytes_total)}"
        line = f"{bar} {share:4.0%}  {done:,} of {counted(progress.planned, 'session')}  {sizes}"
    print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)


def summary(outcome: Outcome, places: Places, config: Config) -> Iterator[str]:
    progress = outcome.progress
    seconds = f"{outcome.duration_ms / 1000:.1f} s"
    if outcome.interrupted:
        done = f"{progress.committed:,} of {counted(progress.planned, 'session')}"
        yield f"Stopped after {done}, which are kept. Run `backlore sync` to go on."
    elif progress.planned:
        unchanged = f"; {progress.unchanged:,} unchanged" if progress.unchanged else ""
        done = f"{counted(progress.committed, 'session')} ({size_text(progress.bytes_processed)})"
        yield f"Synced {done} in {seconds}{unchanged}."
    elif progress.discovered:
        yield up_to_date_text(progress.unchanged, outcome.duration_ms)
    else:
        yield from _nothing_found(places, config)
    yield from remarks(outcome)
    if outcome.initialized and progress.committed and not outcome.interrupted:
        yield paint("Next: `backlore search WORDS`, or `backlore list`.", "dim")


def remarks(outcome: Outcome) -> Iterator[str]:
    """Yield lines on what was left out or skipped, and why."""
    progress = outcome.progress
    if outcome.purge.state != "idle":
        erased = f"Erased {counted(int(outcome.purge.purged), 'excluded session')} from the store."
        yield erased if outcome.purge.state == "purged" else paint(PURGE_PENDING, "yellow")
    if progress.excluded:
        yield f"Left out {counted(progress.excluded, 'session')} that config.toml excludes."
    if progress.missing:
        yield f"The logs of {counted(progress.missing, 'session')} are gone; the store keeps them."
    for counter, reason in SKIPPED_LINES.items():
        if lines := sum(counters.get(counter, 0) for counters in outcome.counters.values()):
            text = f"Skipped {counted(lines, 'line')} ({reason}), kept in the archive; `backlore status` shows where."
            yield paint(
                text,
                "yellow",
            )
    yield from (paint(notice, "yellow") for notice in outcome.notices[:_LISTED])
    if unlisted := len(outcome.notices[_LISTED:]):
        yield f"…and {counted(unlisted, 'more log')} that changed so."
    yield from drift_lines(outcome.drift, _LISTED)
    for warning in outcome.warnings[:_LISTED]:
        yield paint(f"Warning: {warning}", "yellow")
    for failure in outcome.failures[:_LISTED]:
        yield paint(f"{'Archived, but did not index' if failure.archived else 'Skipped'} {failure.text}", "red")
    if (unlisted := len(outcome.warnings[_LISTED:]) + len(outcome.failures[_LISTED:])) > 0:
        yield f"…and {unlisted:,} more; `backlore status` lists them."


def drift_lines(drift: list[Drift], limit: int | None = None) -> Iterator[str]:
    """Warn of records that were not understood, by agent, client version and kind."""
    if not drift:
        return
    heading = "Warning: some records are in an unknown format, so search and counts may miss what they hold:"
    yield paint(heading, "yellow")
    yield from (paint(f"  {one.text}", "yellow") for one in drift[:limit])
    if limit and len(drift) > limit:
        yield f"  …and {len(drift) - limit:,} more kinds; `backlore status` lists them."
    yield "They are kept in the archive. Upgrade Backlore: a release that knows them reads them from there."


def _nothing_found(places: Places, config: Config) -> Iterator[str]:
    from ...coordinator.roots import local_roots

    yield "Found no session. Looked in:"
    for provider, roots in local_roots(places, config).items():
        yield clean(f"  {provider:<9} {', '.join(roots)}")
    yield clean(f"Name other folders under [roots] in {places.config}.")
