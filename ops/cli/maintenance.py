"""This module defines `status`, `reindex`, `exclude`, `erase` and `reset`. `insights` shares all but `erase`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.library import Library
from ...schemas.errors import BackloreError, UsageError
from ...schemas.places import Places
from ...schemas.text import clean, counted
from . import options, sync, syncing
from .terminal import print_json

if TYPE_CHECKING:
    from ...coordinator.removal import RuleChange

app = typer.Typer()
Format = Annotated[str, typer.Option("--format", metavar="FORMAT", help="text or json.")]
Json = Annotated[bool, typer.Option("--json", help="The same as --format json.")]
Force = Annotated[bool, typer.Option("--force", help="Also erase sessions of which the store is the only copy.")]
KINDS = ("provider", "project", "session")
_CONFIRMATION = "regenerate-origin-secret"
_EXCLUDE_EXAMPLES = """\b
Examples:
  backlore exclude add project ~/work/client-x
  backlore exclude remove provider gemini
  backlore exclude list
"""


@app.command(epilog="Example: backlore status --verify")
def status(
    verify: Annotated[bool, typer.Option("--verify", help="Also check every file of the store.")] = False,
    format_: Format = "text",
    json: Json = False,
) -> None:
    """Show what is in the store, how fresh it is, and what could not be read."""
    run_status(_chosen(format_, json), verify=verify, with_paths=True)


@app.command(epilog="Example: backlore reindex")
def reindex(
    regenerate_secret: Annotated[
        bool, typer.Option("--regenerate-secret", help="Also change every keyed value.")
    ] = False,
    format_: sync.Format = "text",
    memory: sync.Memory = None,
) -> None:
    """Rebuild the index from the archive. The old one serves until the new one is whole."""
    run_reindex(sync.checked_format(format_, sync.FORMATS), new_secret=regenerate_secret, memory=memory)


@app.command(epilog=_EXCLUDE_EXAMPLES)
def exclude(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="list | add|remove provider|project|session VALUE")
    ] = None,
    force: Force = False,
    format_: Format = "text",
    json: Json = False,
) -> None:
    """Keep an agent, a project or a session out of the store, and erase what it has of it."""
    run_exclude(_chosen(format_, json), words or ["list"], force=force, by_name=True)


@app.command(epilog="Example: backlore erase claude-code:6661d505")
def erase(
    session: options.SessionArgument,
    versions: Annotated[
        list[int] | None,
        typer.Option("--version", min=0, metavar="N", help="This version, as `restore --list` numbers them."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Also if it has lines that no log has any more.")] = False,
) -> None:
    """Erase from the archive what you edited out of a session's log, such as a secret."""
    from ...coordinator.removal import erase_versions

    places = Places.from_environment()
    found, erased = erase_versions(places, session, versions or [], force=force)
    for version in erased:
        print(clean(f"Erased version {version.number} of {found.name}: {version.path}"))
    print("Backups that you made before still have it.", *_set_aside_lines(places), sep="\n")


@app.command(epilog="Example: backlore reset")
def reset(force: Force = False, format_: Format = "text", json: Json = False) -> None:
    """Delete the store. The config, the board and your marks stay."""
    run_reset(_chosen(format_, json), force=force)


def _chosen(format_: str, json: bool) -> str:
    return "json" if json else sync.checked_format(format_, ("text", "json"))


def run_status(format_: str, *, verify: bool, with_paths: bool) -> None:
    from .status import status_lines

    library = Library.open()
    result, damage = library.status(verify=verify)
    if format_ == "json":
        print_json(result)
        return
    print(*status_lines(library, result, damage, with_paths=with_paths), sep="\n")
    if damage and with_paths:
        raise typer.Exit(1)


def run_reindex(format_: str, *, new_secret: bool, memory: int | None = None) -> None:
    from ...coordinator.rebuild import reindex

    places = Places.from_environment()
    config = syncing.configured(places, memory=memory)
    if new_secret:
        _confirm_new_secret()
    with syncing.progress_shown(format_) as listener:
        run, result = reindex(places, config, listener, new_secret=new_secret)
    if run.outcome.interrupted:
        problem = "The rebuild was interrupted, and the old index stays."
        raise BackloreError(problem, "Run `backlore reindex`.", code="TS_INSIGHTS_ENGINE_UNAVAILABLE")
    if format_ != "text":
        return print_json(result)
    sessions, seconds = counted(run.outcome.progress.committed, "session"), run.outcome.duration_ms / 1000
    return print(f"Rebuilt the index of {sessions} in {seconds:.1f} s.", *syncing.remarks(run.outcome), sep="\n")


def _confirm_new_secret() -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise BackloreError("A new secret must be confirmed at a terminal.", "Run it in one.", code="TS_TTY_REQUIRED")
    question = f"Project keys, fingerprints and cursors will all change. Type {_CONFIRMATION} to go on: "
    print(question, end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip() != _CONFIRMATION:
        raise BackloreError("That was not the word, so nothing was changed.", "Run the command again.")


def run_exclude(format_: str, words: list[str], *, force: bool, by_name: bool = False) -> None:
    from ...coordinator import rules
    from ...coordinator.removal import add_rule, remove_rule
    from ...schemas.config import load_config
    from ...schemas.maintenance import ExclusionList

    places, (operation, kind, value) = Places.from_environment(), _exclude_arguments(words)
    if operation == "list":
        exclusions = load_config(places).exclude.by_folder()
        if format_ == "json":
            return print_json(ExclusionList("threadshare-insights-exclusions@v1", exclusions))
        listed = [f"{kind:<9}{clean(value)}" for kind in KINDS for value in getattr(exclusions, f"{kind}s")]
        return print("\n".join(listed) or "Nothing is excluded.")
    value, whole = rules.rule_for(places, operation, kind, value, by_name=by_name)
    change = (
        add_rule(places, kind, value, whole, force=force) if operation == "add" else remove_rule(places, kind, value)
    )
    if operation == "add" and change.outcome and change.outcome.purge.state == "pending-purge":
        next_step = "End that program or free some space, then run `backlore sync`."
        raise BackloreError(syncing.PURGE_PENDING, next_step, code="TS_INSIGHTS_PURGE_PENDING")
    if format_ == "json":
        return print_json(_exclusion_update(operation, kind, change))
    lines = [*_exclusion_lines(operation, f"the {kind} {value}", change)]
    lines[1:1] = [f"  and its folder {folder}" for folder in (whole.folders if whole else ())]
    if (operation, kind) == ("add", "project") and change.outcome:
        lines += rules.what_is_left(places, value, has_matched=bool(change.hidden or not change.changed))
    if change.hidden:
        lines += _set_aside_lines(places)
    return print(*map(clean, lines), sep="\n")


def _set_aside_lines(places: Places) -> list[str]:

    return [clean(finding.sentences) for finding in Library(places).set_aside_findings()]


def _exclude_arguments(words: list[str]) -> tuple[str, str, str]:
    for word, allowed in zip(words, (("list", "add", "remove"), KINDS), strict=False):
        if word not in allowed and words[0] != "list":
            raise UsageError(f"exclude takes {', '.join(allowed)} there, not {word!r}.")
    wanted = 1 if words[:1] == ["list"] else 3
    if len(words) != wanted:
        code = "TS_USAGE_MISSING_ARGUMENT" if len(words) < wanted else "TS_USAGE_UNEXPECTED_ARGUMENT"
        raise UsageError("exclude takes `list`, or `add` or `remove` with a kind and one value.", code=code)
    if not words[-1].strip():
        raise UsageError("The value is empty.")
    return ("list", "", "") if wanted == 1 else (words[0], words[1], words[2].strip())


def _exclusion_update(operation: str, kind: str, change: "RuleChange") -> object:
    from ...schemas.maintenance import ExclusionUpdate, ReindexResult, Visibility

    adds = operation == "add"
    visibility = Visibility("threadshare-insights-exclusion-visibility@v1", change.scanned, change.hidden)
    applied = change.outcome and ReindexResult.of(change.outcome, change.secret_epoch, change.bytes_before, 0)
    return ExclusionUpdate(
        "threadshare-insights-exclusion-update@v1",
        "add" if adds else "remove",
        kind,
        change.changed,
        change.exclusions.by_folder(),
        visibility if adds else None,
        applied,
    )


def _exclusion_lines(operation: str, what: str, change: "RuleChange") -> Iterator[str]:
    if operation == "remove":
        no_rule = f"No rule names {what}; see `backlore exclude list`."
        yield f"No longer excluding {what}." if change.changed else no_rule
        if change.outcome:
            yield f"Synced {counted(change.outcome.progress.committed, 'session')}."
        return
    yield f"Excluding {what}." if change.changed else f"Already excluding {what}."
    if change.hidden:
        yield f"Erased {counted(change.hidden, 'session')} from the store. The agents' own logs are untouched."
    elif change.outcome:
        yield "The store holds no session of it."


def run_reset(format_: str, *, force: bool) -> None:
    from ...coordinator.removal import reset
    from ...schemas.maintenance import ResetResult

    done = reset(Places.from_environment(), force=force)
    if format_ == "json":
        print_json(ResetResult("threadshare-insights-reset@v1", done))
    else:
        print("Deleted the store. `backlore sync` makes a new one." if done else "There is no store to delete.")
