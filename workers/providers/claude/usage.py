"""This module counts the tokens of Claude Code's responses, with all that sets their price."""

from typing import Any

from ....schemas.facts import billing_terms
from ...recording.recorder import Recorder, Usage
from ..base import Record, as_dict, dicts

_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# Requests that the server makes for a response. The response's own numbers leave them out.
_EXTRA_ITERATIONS = ("advisor_message", "compaction")


def response_name(record: Record, message: Record) -> str | None:
    """Return what the rows of one response have in common. A gateway may give all responses one message id."""
    message_id, request = message.get("id"), record.get("requestId")
    if request:
        return f"{message_id} {request}"
    usage = as_dict(message.get("usage"))
    return f"{message_id} {[usage.get(key) for key in _INPUTS]}" if message_id else None


def record_usage(out: Recorder, response: Any, model: Any, usage: Record) -> None:
    region = usage.get("inference_geo")
    if "input_tokens" not in usage and "output_tokens" not in usage:
        out.unknown("usage in a new shape", usage)
    out.usage(response, model, _numbers(usage, billing_terms(speed=usage.get("speed"), region=region)))
    extra = [iteration for _, iteration in dicts(usage.get("iterations")) if iteration.get("type") in _EXTRA_ITERATIONS]
    for n, iteration in enumerate(extra):
        numbers = _numbers(iteration, billing_terms(speed=iteration.get("speed"), region=region))
        out.usage(response and f"{response} {n}", iteration.get("model") or model, numbers, auxiliary=True)


def _numbers(usage: Record, billing: str | None) -> Usage:
    return Usage(
        usage.get("input_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("cache_creation_input_tokens"),
        usage.get("output_tokens"),
        as_dict(usage.get("output_tokens_details")).get("thinking_tokens"),
        one_hour_write=as_dict(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"),
        searches=as_dict(usage.get("server_tool_use")).get("web_search_requests"),
        billing=billing,
    )
