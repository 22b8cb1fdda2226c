"""This module counts tokens.

Recent releases log each response's usage. Earlier ones log only its output, and the totals of a run when that ends.
"""

import re
from operator import ge
from typing import Any

import msgspec
from msgspec import Struct

from ....engine.store.content import follow
from ....schemas.facts import billing_terms
from ...recording.recorder import Recorder, Usage, text_or_none
from ..base import Record, as_dict, count_or_none, hosting

_KINDS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens")
# What early releases call a compaction's counts.
_EARLY_KINDS = {"inputTokens": "input", "cacheReadTokens": "cachedInput", "outputTokens": "output"}
_OUTPUT = _KINDS.index("outputTokens")
# Up to 1.0.50 the totals are one run's. Some later release began to carry them on.
_PER_RUN_RELEASE = re.compile(r"0\.|1\.0\.(?:[1-4]?\d|50)\b")
_MOST_RESPONSES, _MOST_MODELS = 512, 32


class Run(Struct, array_like=True):
    """A run lasts from a start or a resume to a shutdown. This is what its responses have told, by model."""

    has_records: bool = False
    last_response: str | None = None
    # With those of sub-agents, which the totals include.
    responses: int = 0
    outputs: dict[str, int] = {}
    # The session's own responses that were counted by their output alone: position, model and output.
    incomplete: list[tuple[int, str, int]] = []


class Tally(Struct, array_like=True):
    run: Run = msgspec.field(default_factory=Run)
    # What the last shutdown stated for each model: the number of requests, and then the `_KINDS`.
    totals: dict[str, list[int]] = {}


def count(out: Recorder, stated: Record, *, auxiliary: bool = False) -> None:
    """Count the usage of one request."""
    numbers = [stated.get(kind, stated.get(_EARLY_KINDS.get(kind, kind))) for kind in _KINDS]
    if any(numbers):
        billing = billing_terms(hosting=hosting(stated.get("modelProvider")))
        model = stated.get("model") or out.facts.model
        out.usage(None, model, _usage(numbers)._replace(billing=billing), auxiliary=auxiliary)


def note_response(out: Recorder, run: Run, message: Record, *, is_own: bool) -> None:
    """Count a response by its output, unless its usage has a record. One of a sub-agent is only remembered."""
    response, output = text_or_none(message.get("apiCallId"), 200), count_or_none(message.get("outputTokens"))
    # One response may be several messages.
    if run.has_records or (response and response == run.last_response):
        return
    run.responses += 1
    if not output:
        return
    model, run.last_response = text_or_none(message.get("model"), 200) or out.facts.model or "", response
    if model in run.outputs or len(run.outputs) < _MOST_MODELS:
        run.outputs[model] = run.outputs.get(model, 0) + output
    if is_own:
        if len(run.incomplete) < _MOST_RESPONSES:
            run.incomplete.append((out.lane.position, model, output))
        out.usage(None, model, Usage(output=output))


def end_run(out: Recorder, tally: Tally, shutdown: Record) -> None:
    """Count what a run's totals have beyond the output of its responses."""
    metrics = list(as_dict(shutdown.get("modelMetrics")).items())[:_MOST_MODELS]
    paths = ("requests/count", *(f"usage/{kind}" for kind in _KINDS))
    totals = {model[:200]: [count_or_none(follow(one, path)) or 0 for path in paths] for model, one in metrics}
    run, before = tally.run, tally.totals
    tally.run, tally.totals = Run(), totals
    has_snapshot = "accountingSnapshot" in shutdown
    if run.has_records or (has_snapshot and not run.responses):
        return
    if has_snapshot or (not _PER_RUN_RELEASE.match(out.facts.client_version or "") and _includes(before, totals, run)):
        totals = {
            model: [max(0, now - then) for now, then in zip(numbers, before.get(model, [0] * len(paths)), strict=True)]
            for model, numbers in totals.items()
        }
    # A message may lack its model, or name it otherwise than the totals do. It then goes with the busiest.
    busiest = max(totals, key=lambda model: totals[model][0], default="")
    for model, (requests, *numbers) in totals.items():
        names = {name for name in run.outputs if (name if name in totals else busiest) == model}
        numbers[_OUTPUT] = max(0, numbers[_OUTPUT] - sum(run.outputs[name] for name in names))
        known = [(position, output) for position, name, output in run.incomplete if name in names]
        if any(numbers):
            _spread(out, model, numbers, requests, known)


def _includes(before: dict[str, list[int]], totals: dict[str, list[int]], run: Run) -> bool:
    """Tell whether the totals have room for the last shutdown's beside this run's, and so include them."""

    def gain(column: int) -> int:
        return sum(numbers[column] for numbers in totals.values()) - sum(numbers[column] for numbers in before.values())

    has_all = all(model in totals and all(map(ge, totals[model], before[model])) for model in before)
    return has_all and gain(0) >= run.responses and gain(1 + _OUTPUT) >= sum(run.outputs.values())


def _spread(out: Recorder, model: str, numbers: list[int], requests: int, known: list[tuple[int, int]]) -> None:
    """Spread totals evenly over their requests. As one response, they would be priced as a very long context."""
    parts = max(len(known), min(requests, len(known) + _MOST_RESPONSES), 1)
    given, cached, written, *rest = numbers
    apart = [max(0, given - cached - written), cached, written, *rest]
    for n in range(parts):
        uncached, cached, written, output, reasoning = [total // parts + (n < total % parts) for total in apart]
        position, told = known[n] if n < len(known) else (None, 0)
        usage = _usage([uncached + cached + written, cached, written, told + output, reasoning])
        out.usage(None, model, usage, auxiliary=True, restates=position)


def _usage(numbers: list[Any]) -> Usage:
    return Usage(*numbers, input_includes_cache=True)  # pyright: ignore[reportCallIssue]
