"""`backlore quota` and `backlore statusline`."""

import json
from datetime import UTC, datetime, timedelta

from agent import connected


def state_limits(log, *windows, **more):
    """Each window is its minutes, its percentage and its reset."""
    slots = {
        slot: {"window_minutes": minutes, "used_percent": used, "resets_at": int(reset.timestamp())}
        for slot, (minutes, used, reset) in zip(("primary", "secondary"), windows, strict=False)
    }
    return log.event("token_count", info=None, rate_limits={"limit_id": "codex", **slots, **more})


def summary(windows):
    return [(one["minutes"], one["source"], one["usedPercent"], one["responses"]) for one in windows]


def test_windows_are_inferred_from_the_hour_of_their_first_response_and_have_no_percentage(lore):
    log = lore.claude(start="2026-03-02T09:40:00Z").prompt("Go").answer("1").wait(hours=4).answer("2")
    log.wait(minutes=30).answer("3").wait(days=2).answer("4")
    lore.sync()
    quota = lore.json("quota", "--json")
    assert [(one["startedAt"][8:16], one["resetsAt"][8:16], one["responses"]) for one in quota["past"]] == [
        ("04T14:00", "04T19:00", 1),
        ("02T14:00", "02T19:00", 1),
        ("02T09:00", "02T14:00", 2),
    ]
    assert quota["current"] == [] and "%" not in lore.run("quota").stdout
    assert sum(one["totalTokens"] for one in quota["past"]) == lore.json("cost", "--json")["total"]["totalTokens"]
    assert len(lore.json("quota", "--json", "--until", "2026-03-02")["past"]) == 2


def test_codex_states_its_windows_and_the_pace_follows(lore):
    now = datetime.now(UTC)
    log = lore.codex(start=(now - timedelta(minutes=50)).isoformat()).prompt("Go")
    for used, jitter in ((10, 0), (40, 7)):
        reset = now + timedelta(hours=4, seconds=jitter)
        state_limits(log.usage(), (300, used, reset), (10_080, 17.5, now + timedelta(days=3)))
    lore.sync()
    hours, week = current = lore.json("quota", "--json")["current"]
    assert summary(current) == [(300, "stated", 40, 2), (10_080, "stated", 17.5, 2)]
    assert abs(datetime.fromisoformat(hours["fullAt"]) - now - timedelta(minutes=90)) < timedelta(minutes=5)
    assert (round(week["projectedPercent"]), week["fullAt"]) == (31, None)
    assert "codex, 5 h · 40% used · resets" in lore.run("quota").stdout
    with connected(lore) as agent:
        assert "at this pace it runs out" in agent("quota")


def test_after_a_change_of_account_a_response_counts_in_one_window(lore):
    log = lore.codex().prompt("Go")
    first, second = ((300, 50, log.clock + timedelta(hours=hours)) for hours in (2, 4))
    for window in (first, first, second, second, second, first, (43_200, 75, log.clock + timedelta(days=9))):
        state_limits(log.wait(minutes=5).usage(), window)
    state_limits(log, ("soon", None, log.clock), primary={"used_percent": "x"})
    lore.sync()
    past = summary(lore.json("quota", "--json")["past"])
    assert past == [(43_200, "stated", 75, 7), (300, "stated", 50, 3), (300, "stated", 50, 4)]


def test_the_status_line_keeps_the_limits_that_it_is_told(lore):
    now = datetime.now(UTC)
    log = lore.claude(start=(now - timedelta(minutes=10)).isoformat()).prompt("Go").answer("Done.")
    lore.sync()
    assert summary(lore.json("quota", "--json")["current"]) == [
        (300, "inferred", None, 1),
        (10_080, "rolling", None, 1),
    ]

    def line(used, **more):
        limits = {"five_hour": {"used_percentage": used, "resets_at": int(now.timestamp()) + 3600}} if used else None
        given = {"model": {"display_name": "Opus\x1b[31m"}, "cost": {"total_cost_usd": 1.5}, "rate_limits": limits}
        return lore.run("statusline", stdin=json.dumps(given | more), env={}).stdout

    assert line(None) == "Opus · $1.50\n"
    # An idle session states an older figure.
    assert {line(used) for used in (42, 42, 30)} == {f"Opus · $1.50 · 5 h 42% until {reset_text(now)}\n"}
    assert len(lore.places.limits.read_text().splitlines()) == 1
    assert summary(lore.json("quota", "--json")["current"])[0] == (300, "stated", 42, 1)
    assert "16%" in line(16, transcript_path=str(log.answer("On a new plan.").path))
    assert summary(lore.json("quota", "--json")["current"])[0][2] == 16
    for junk in ("", "[" * 9999, "[1]", "{", '{"rate_limits": {"five_hour": {"used_percentage": "x"}}, "cost": 3}'):
        assert lore.run("statusline", stdin=junk).stdout.count("\n") == 1


def reset_text(now):
    reset = now + timedelta(hours=1)
    return reset.strftime("%H:%M" if reset.date() == now.date() else "%a %H:%M")
