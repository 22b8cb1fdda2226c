"""What a model's response costs: from config.toml, else from the data bundled with genai-prices. Never from the net."""

from bisect import bisect_right
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from ..schemas.config import Price
from ..schemas.times import DAY

_MILLION = 1_000_000


class Rates(NamedTuple):
    """US dollars for one token of each kind, and for one request."""

    uncached_input: Decimal
    cache_read: Decimal
    cache_write: Decimal
    output: Decimal
    request: Decimal


class Tariff:
    """One model's rates, which may depend on the date, on the time of day and on the size of a response's input."""

    def __init__(self, model: Any) -> None:
        self._model = model
        conditions = model.prices if isinstance(model.prices, list) else []
        lists = [condition.prices for condition in conditions] or [model.prices]
        # A response whose whole input is above one of these is priced at another rate, for all its tokens.
        self.thresholds = sorted(
            {tier.start for prices in lists for price in vars(prices).values() for tier in getattr(price, "tiers", ())}
        )
        # The milliseconds of a UTC day at which the rates may change. A new price list starts at midnight.
        self.changes = sorted(
            {
                round(datetime.combine(date(1970, 1, 2), time, time.tzinfo or UTC).timestamp() * 1000) % DAY
                for condition in conditions
                for end in ("start_time", "end_time")
                if (time := getattr(condition.constraint, end, None)) is not None
            }
        )
        self._is_dated = bool(conditions)
        self._rates: dict[tuple[int, int, int], Rates | None] = {}

    def period(self, at: int) -> tuple[int, int]:
        """Equal for two times only if the rates are the same from one to the other."""
        return (at // DAY, bisect_right(self.changes, at % DAY)) if self._is_dated else (0, 0)

    def rates(self, at: int, whole_input: int) -> Rates | None:
        key = (*self.period(at), bisect_right(self.thresholds, whole_input - 1))
        if key not in self._rates:
            self._rates[key] = _rates_of(self._model.get_prices(datetime.fromtimestamp(at / 1000, UTC)), whole_input)
        return self._rates[key]


def tariff_of(model: str | None, configured: Mapping[str, Price]) -> Tariff | None:
    if not model:
        return None
    price = next((price for name, price in configured.items() if name.strip().lower() == model.lower()), None)
    known = _bundled(model) if price is None else _configured(model, price)
    return known and Tariff(known)


def _configured(model: str, price: Price) -> Any:
    from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice

    given = {kind: getattr(price, kind) for kind in price.__struct_fields__}
    prices = {f"{kind}_mtok": Decimal(str(dollars)) for kind, dollars in given.items() if dollars is not None}
    return ModelInfo(model, ClauseEquals(model), prices=ModelPrice(**prices))


def _bundled(model: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    # A router names a model after its maker: anthropic/claude-sonnet-4.5.
    maker, slash, name = model.partition("/")
    for reference, provider in [(name, maker), (model, "openrouter"), (model, None)] if slash else [(model, None)]:
        try:
            return get_snapshot().find_provider_model(reference, None, provider, None)[1]
        except LookupError:
            continue
    return None


def _rates_of(prices: Any, whole_input: int) -> Rates | None:
    from genai_prices.types import calc_unit_price

    if prices.input_mtok is None and prices.output_mtok is None:
        return None
    # Cached input without a rate of its own is input like any other.
    cached = [prices.input_mtok if own is None else own for own in (prices.cache_read_mtok, prices.cache_write_mtok)]
    per_token = [
        calc_unit_price(price, 1, whole_input, _MILLION) for price in (prices.input_mtok, *cached, prices.output_mtok)
    ]
    return Rates._make([*per_token, calc_unit_price(prices.requests_kcount, 1, whole_input, 1000)])
