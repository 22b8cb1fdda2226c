import json
import random
import shutil
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import genai_prices
import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot
from harness import SAMPLES, Lore

KINDS = ("uncachedInput", "cacheRead", "cacheWrite", "output")
# With tiers, with a change of price on a date, with prices by time of day, and named by a router.
MODELS = ("claude-sonnet-4-5", "claude-opus-4-6", "deepseek-chat", "gpt-5.5", "openai/gpt-5.5")


def respond(log, model, fresh, read, written, output):
    usage = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    message = {
        "id": log.unique("msg"),
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": "ok"}],
    }
    log.row("assistant", message=message | {"usage": usage | {"output_tokens": output}})


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A store around the start of American daylight saving, and each response's time, tokens and price."""
    folder, rng, responses = tmp_path_factory.mktemp("cost"), random.Random(7), []
    lore = Lore(folder / "home", folder / "state")
    for _ in range(40):
        log = lore.claude(start="2026-03-06T00:00:00Z").wait(minutes=rng.randrange(9 * 24 * 60)).prompt("Go")
        most, pause, models = rng.choice([50_000, 300_000]), rng.choice([1, 120]), rng.sample(MODELS, 2)
        for _ in range(12):
            model, counts = rng.choice(models), [rng.randrange(limit) for limit in (900, most, 900, 2000)]
            counts[1] = 200_000 - counts[0] - counts[2] + rng.randrange(2) if rng.random() < 0.05 else counts[1]
            respond(log.wait(minutes=rng.randrange(pause)), model, *counts)
            fresh, read, written, output = counts
            usage = Usage(
                input_tokens=fresh + read + written,
                cache_read_tokens=read,
                cache_write_tokens=written,
                output_tokens=output,
            )
            price = calc_price(usage, model.removeprefix("openai/"), genai_request_timestamp=log.clock).total_price
            responses.append((log.clock, model, sum(counts), price))
    lore.sync()
    return lore, responses


def assert_rows(report, expected):
    tokens, dollars = Counter(), Counter()
    for key, count, price in expected:
        tokens[key] += count
        dollars[key] += price
    assert {row["key"]: (int(row["tokens"]["total"]), row["estimatedUsd"]) for row in report["rows"]} == {
        key: (tokens[key], f"{dollars[key]:.6f}") for key in tokens
    }
    assert report["total"]["estimatedUsd"] == f"{dollars.total():.6f}"


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kathmandu"])
@pytest.mark.parametrize("by", ["day", "week"])
def test_periods_equal_the_library_s_price_of_each_response(history, zone, by):
    lore, responses = history
    days = [(at.astimezone(ZoneInfo(zone)).date(), count, price) for at, _, count, price in responses]
    expected = [(str(day - timedelta(days=day.weekday() * (by == "week"))), *rest) for day, *rest in days]
    assert_rows(lore.json("cost", "--by", by, "--json", env={"TZ": zone}), expected)


def test_a_window_cuts_through_sessions(history):
    lore, responses = history
    since, until = sorted([responses[5][0], responses[100][0]])
    report = lore.json("cost", "--by", "Model", "--since", since.isoformat(), "--until", until.isoformat(), "--json")
    assert_rows(report, [rest for at, *rest in responses if since <= at < until])


def test_token_totals_equal_the_truth(samples):
    rows = {row["key"]: row["tokens"] for row in samples.json("cost", "--by", "agent", "--json")["rows"]}
    expected = {}
    for file in SAMPLES.glob("truth-*.json"):
        stated = [session["tokens"] for session in json.loads(file.read_bytes())["sessions"] if session.get("tokens")]
        if any(sums := [sum(tokens[kind] or 0 for tokens in stated) for kind in KINDS]):
            expected[file.stem.removeprefix("truth-").replace("claude", "claude-code")] = sums
    assert len(expected) == 5
    assert {agent: [int(tokens[kind] or 0) for kind in KINDS] for agent, tokens in rows.items()} == expected


def test_sub_agents_are_rolled_into_their_parent(samples):
    report = samples.json("cost", "--by", "session", "--json")
    [parent] = [row for row in report["rows"] if row["key"].startswith("claude-code:6661d505")]
    alone = samples.json("cost", "--by", "session", "--session", parent["key"], "--json")
    family = [
        session["tokens"]["output"]
        for session in json.loads((SAMPLES / "truth-claude.json").read_bytes())["sessions"]
        if "6661d505" in json.dumps(session["files"])
    ]
    assert alone["rows"] == [parent]
    assert (len(family), sum(family)) == (3, int(parent["tokens"]["output"]))


def test_an_unknown_model_is_unpriced_until_the_config_prices_it(lore):
    respond(lore.claude().prompt("Go"), "house-model", 1000, 2000, 3000, 4000)
    lore.sync()
    total = lore.json("cost", "--json")["total"]
    assert (total["estimatedUsd"], total["unpricedTokenCount"], total["unpricedModels"]) == (
        None,
        "10000",
        ["house-model"],
    )
    shown = lore.run("cost").stdout
    assert "unpriced" in shown
    assert "$" not in shown
    lore.configure('[prices."House-Model"]\ninput = 1\noutput = 10\ncache_read = 0.1\n')
    assert Decimal(lore.json("cost", "--json")["total"]["estimatedUsd"]) == Decimal("0.0442")
    assert "not by 'year'" in lore.run("cost", "--by", "year", status=1).stderr
    lore.run("cost", "--since", "2030-01-01", status=3)


def dollars_for(lore, model, **usage):
    message = {"id": "m", "model": model, "content": "ok", "usage": {"input_tokens": 0, "output_tokens": 0} | usage}
    log = lore.claude().prompt("Go").row("assistant", message=message)
    lore.sync()
    return lore.json("cost", "--session", log.id, "--json")["total"]["estimatedUsd"]


ONE_HOUR = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 2000}}


@pytest.mark.parametrize(
    ("model", "usage", "dollars"),
    [
        ("claude-opus-4-8", ONE_HOUR | {"speed": "fast", "inference_geo": "us"}, "0.057750"),
        ("claude-opus-4@20250514", {"input_tokens": 1000}, "0.015000"),
        ("claude-sonnet-4-5@20250929", ONE_HOUR, "0.015750"),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-4-6-v1", ONE_HOUR, "0.028875"),
        ("global.anthropic.claude-opus-4-6-v1", {"server_tool_use": {"web_search_requests": 2}}, "0.020000"),
        ("claude-haiku-4-5", {"iterations": [{"type": "compaction", "input_tokens": 9000}]}, "0.009000"),
        ("a/b:free", {"input_tokens": 9000, "server_tool_use": {"web_search_requests": 2}}, "0.000000"),
        ("deepseek-r1:14b", {"input_tokens": 9000}, None),
    ],
)
def test_a_response_is_priced_on_its_own_terms(lore, model, usage, dollars):
    assert dollars_for(lore, model, **usage) == dollars


def test_a_priority_response_has_its_tier_s_price_on_any_date_and_a_local_one_the_config_s(lore):
    log = lore.codex().prompt("Go").event("thread_settings_applied", thread_settings={"service_tier": "priority"})
    log.usage(1000, 0, 0).event("thread_settings_applied", thread_settings={"service_tier": "default"}).usage(
        2000, 0, 0
    )
    lore.codex(model_provider="lmstudio").prompt("Go").usage(1000, 0, 0, model="gpt-5.4")
    lore.sync()
    assert lore.json("cost", "--json")["total"]["estimatedUsd"] == "0.022500"
    lore.configure('[prices."gpt-5.4"]\ninput = 1\noutput = 1\n')
    assert lore.json("cost", "--json")["total"]["estimatedUsd"] == "0.023500"


def test_looked_up_prices_are_kept_until_the_price_list_changes(lore, tmp_path):
    respond(lore.claude(start="2026-03-06T00:00:00Z").prompt("Go"), "claude-opus-4-6", 0, 0, 0, 1_000_000)
    lore.sync()
    package = Path(genai_prices.__file__).parent
    copy = shutil.copytree(package, tmp_path / "packages" / package.name)

    def dollars():
        return lore.json("cost", "--json", env={"PYTHONPATH": str(copy.parent)})["total"]["usd"]

    assert dollars() == 25
    hidden = (copy / "types.py").rename(copy / "hidden")
    assert dollars() == 25
    hidden.rename(copy / "types.py")
    with (copy / "data.py").open("a") as source:
        source.write("\nproviders.clear()\n")
    assert dollars() is None


@pytest.mark.parametrize("fault", ["damaged", "unwritable"])
def test_prices_do_not_depend_on_their_memo(lore, fault):
    respond(lore.claude(start="2026-03-06T00:00:00Z").prompt("Go"), "claude-opus-4-6", 0, 0, 0, 1_000_000)
    lore.sync()
    memos = lore.state / "discovery"
    if fault == "damaged":
        memos.mkdir(exist_ok=True)
        (memos / "prices.json").write_bytes(b'{"edition": "\xff')
    else:
        shutil.rmtree(memos, ignore_errors=True)
        memos.touch()
    assert lore.json("cost", "--json")["total"]["usd"] == 25


def test_the_price_list_has_no_condition_that_a_tariff_cannot_hold():
    models = [model for provider in get_snapshot().providers for model in provider.models]
    conditions = [one for model in models if isinstance(model.prices, list) for one in model.prices]
    conditions += [variant for model in models for variant in model.price_variants or ()]
    bounds = {name for one in conditions if one.constraint for name in vars(one.constraint)}
    assert bounds == {"start_date", "start_time", "end_time"}


def test_a_changed_digit_in_the_memo_of_prices_changes_no_figure(lore):
    respond(lore.claude(start="2026-03-06T00:00:00Z").prompt("Go"), "claude-opus-4-6", 0, 0, 0, 1_000_000)
    lore.sync()
    lore.run("cost")
    memo = lore.state / "discovery/prices.json"
    assert "0.000025" in memo.read_text()
    memo.write_text(memo.read_text().replace("0.000025", "0.000075"))
    assert lore.json("cost", "--json")["total"]["usd"] == 25
