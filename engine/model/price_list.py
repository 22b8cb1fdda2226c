"""This module works out a model's whole tariff from config.toml, else from genai-prices' bundled data, never online."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from importlib.util import cache_from_source, find_spec
from typing import Any

from ...schemas.config import Price
from ...schemas.patterns import regex
from ...schemas.system import no_window_flags
from ...schemas.times import DAY
from .tariffs import Rates, Tariff

_MILLION = 1_000_000
_ONE_HOUR_CACHE_FACTOR, _US_ONLY_FACTOR = 2, Decimal("1.1")
_DOLLARS_PER_1000_SEARCHES = Decimal(10)
_FREE = Price(input=0, output=0)
# An optional inference profile, the maker and the model: us.anthropic.claude-opus-4-6-v1, also at the end of an ARN.
_BEDROCK_ID = regex(r"(?:.*/)?((?:[a-z-]+\.)?[a-z]+\.[a-z][^/]+)")


def tariff_of(model: str | None, billing: str | None, price: Price | None) -> Tariff | None:
    """Find a model's rates on the terms that `schemas.facts.billing_terms` spells, or None if none are known."""
    terms = dict(term.split("=") for term in (billing or "").split())
    name = (model or "").lower()
    if price is None and (terms.get("hosting") == "local" or name.endswith(":free")):
        price = _FREE
    known = _configured(name, price) if price else name and _bundled(name)
    return _tariff(known, terms) if known else None


def bundled_source() -> str:
    """Return the path of the price list, without importing its package."""
    package = find_spec("genai_prices")
    assert package and package.origin
    return os.path.join(os.path.dirname(package.origin), "data.py")


def _tariff(model: Any, terms: dict[str, str]) -> Tariff:
    variants = [one for one in model.price_variants or () if one.when.items() <= terms.items()]
    # A response that ran on these terms was billed by them, also before the price list first names them.
    undated = [replace(variant, constraint=None) for variant in reversed(variants)]
    model = replace(model, price_variants=variants + undated)
    conditions = model.prices if isinstance(model.prices, list) else []
    lists = ([one.prices for one in conditions] or [model.prices]) + [variant.prices for variant in variants]
    bounds = [bound for one in (*conditions, *variants) if one.constraint for bound in vars(one.constraint).values()]
    starts = sorted({_milliseconds(bound, time()) for bound in bounds if isinstance(bound, date)})
    changes = sorted({_milliseconds(date(1970, 1, 2), bound) % DAY for bound in bounds if isinstance(bound, time)})
    thresholds = sorted(
        {tier.start for prices in lists for price in vars(prices).values() for tier in getattr(price, "tiers", ())}
    )
    factor = _US_ONLY_FACTOR if terms.get("region") == "us" else 1

    def by_tier(at: int) -> list[Rates | None]:
        prices = model.get_prices(datetime.fromtimestamp(at / 1000, UTC), terms)
        return [_rates_of(prices, size + 1, factor) for size in (-1, *thresholds)]

    table = [[by_tier(start + change) for change in (0, *changes)] for start in (0, *starts)]
    return Tariff(starts, changes, thresholds, table)


def _milliseconds(day: date, clock: time) -> int:
    return round(datetime.combine(day, clock, clock.tzinfo or UTC).timestamp() * 1000)


def _configured(model: str, price: Price) -> Any:
    from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice

    given = {kind: getattr(price, kind) for kind in price.__struct_fields__}
    prices = {f"{kind}_mtok": Decimal(str(dollars)) for kind, dollars in given.items() if dollars is not None}
    return ModelInfo(model, ClauseEquals(model), prices=ModelPrice(**prices))


def _bundled(model: str) -> Any:
    _compile_price_list()
    from genai_prices.data_snapshot import get_snapshot

    for reference, provider in _lookups(model):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(reference, None, provider, None)[1]
    return None


@cache
def _compile_price_list() -> None:
    """Have another process compile the price list if the installer has not, as uv does not.

    The list is 2 MB of Python, and compiling it here would take a server or a large report past the memory ceiling.
    """
    # The package is not imported yet, so that the two processes keep the ceiling together as well.
    source = bundled_source()
    if not os.path.exists(compiled := cache_from_source(source)):
        code = "import py_compile, sys; py_compile.compile(*sys.argv[1:])"
        command = [sys.executable, "-I", "-S", "-c", code, source, compiled]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, creationflags=no_window_flags())


def _lookups(model: str) -> list[tuple[str, str | None]]:
    """List the names and providers under which the price list may have a model, the most exact first."""
    maker, slash, name = model.partition("/")
    if bedrock := _BEDROCK_ID.fullmatch(model):
        return [(bedrock[1], "aws")]
    if "@" in model:
        # Vertex AI puts the date after an @.
        dated = model.rpartition("/")[2]
        return [(dated.replace("@", "-"), None), (dated, "google")]
    if slash:
        # A router names a model after its maker: anthropic/claude-sonnet-4.5.
        return [(name, maker), (model, "openrouter"), (model, None)]
    # A tag, as in deepseek-r1:14b, is Ollama's. The hosted model of that name is another one.
    return [] if ":" in model and not model.startswith("ft:") else [(model, None)]


def _rates_of(prices: Any, whole_input: int, factor: Decimal | int) -> Rates | None:
    from genai_prices.types import calc_unit_price

    def per_token(price: Any) -> Decimal:
        # Cached input without a rate of its own is input like any other.
        return factor * calc_unit_price(prices.input_mtok if price is None else price, 1, whole_input, _MILLION)

    if prices.input_mtok is None and prices.output_mtok is None:
        return None
    uncached, output = per_token(prices.input_mtok), per_token(prices.output_mtok or Decimal())
    one_hour = per_token(prices.cache_write_1h_mtok)
    if prices.cache_write_1h_mtok is None and prices.cache_write_mtok is not None:
        one_hour *= _ONE_HOUR_CACHE_FACTOR
    searches = prices.web_searches_kcount or (_DOLLARS_PER_1000_SEARCHES if uncached or output else None)
    return Rates(
        uncached,
        per_token(prices.cache_read_mtok),
        per_token(prices.cache_write_mtok),
        one_hour,
        output,
        calc_unit_price(searches, 1, whole_input, 1000),
        calc_unit_price(prices.requests_kcount, 1, whole_input, 1000),
    )
