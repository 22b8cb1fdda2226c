"""Overview, capabilities, usage, activity and turn evidence. A seeded history is counted again from its script."""

import json
import os
import random
import time
from collections import Counter
from datetime import date
from types import SimpleNamespace

import pytest
from harness import Lore, leaf
from reporting import Reports, window

from backlore.schemas.errors import BackloreError

MARCH = window("2026-03-02", "2026-03-30")
TOOLS = {"codex": ["exec_command", "apply_patch"], "claude": ["Bash", "Edit"]}


def script_turn(log, provider, rng, turns):
    """Writes one turn, which may run over midnight, and returns what is true of it."""
    log.wait(hours=rng.choice([0, 0, 1, 9, 30])).prompt(f"task {len(turns)}")
    turn = SimpleNamespace(log=log, provider=provider, uses=[], outcome="unknown", active=True, last=False)
    for _ in range(rng.randrange(5)):
        log.wait(hours=rng.choice([0, 0, 0, 0, 7]))
        if rng.random() < 0.3:
            log.edit("a.py", "x", str(log.count))
            turn.uses.append((TOOLS[provider][1], log.count, False))
        else:
            command, failed = rng.choice(["make", "ls"]), rng.random() < 0.4
            log.call(command, "out", int(failed))
            turn.uses.append((TOOLS[provider][0], command, failed))
    if provider == "claude":
        log.answer("done")
    elif rng.random() < 0.2:
        log.event("turn_aborted", turn_id=log.turn)
        turn.outcome = "abandoned"
    else:
        log.answer("done")
        turn.outcome = "providerCompleted"
        if rng.random() < 0.2:
            log.event("thread_rolled_back", num_turns=1)
            turn.active = False
    return turn


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder, rng, turns = tmp_path_factory.mktemp("history"), random.Random(7), []
    lore = Lore(folder / "home", folder / "state")
    for n in range(16):
        provider = ("codex", "claude")[n % 2]
        log = getattr(lore, provider)(cwd=f"/work/p{n % 3}", start=f"2026-03-{1 + n % 5:02}T{8 + n:02}:59:56Z")
        for _ in range(rng.randrange(1, 12)):
            turns.append(script_turn(log, provider, rng, turns))
        log.quiet, turns[-1].last = n % 4 == 1, True
        if log.quiet:
            os.utime(log.path, (time.time() - 3600,) * 2)
    lore.sync()
    times = dict(lore.rows("turn", ["problem", "observedAt"]))
    for n, turn in enumerate(turns):
        turn.at = times[f"task {n}"]
        unsealed = turn.last and turn.provider == "claude"
        turn.closure = ("quiescent" if turn.log.quiet else "open") if unsealed else "hardSealed"
    return Reports(lore), turns


def between(turns, after, before):
    return [turn for turn in turns if turn.active and after <= turn.at < before]


def counts(wire):
    return +Counter({name: int(count) for name, count in wire.items()})


@pytest.mark.parametrize(
    ("bucket", "bounds", "filters", "passes"),
    [
        ("day", MARCH, {}, lambda turn: True),
        ("day", window("2026-03-04", "2026-03-06"), {"providers": []}, lambda turn: True),
        ("week", MARCH, {}, lambda turn: True),
        ("day", MARCH, {"providers": ["claude"]}, lambda turn: turn.provider == "claude"),
        ("day", MARCH, {"closureStates": ["open", "quiescent"]}, lambda turn: turn.closure != "hardSealed"),
        ("week", MARCH, {"closureStates": ["hard-sealed"]}, lambda turn: turn.closure == "hardSealed"),
    ],
)
def test_activity_places_turns_and_their_uses_by_the_turns_time(history, bucket, bounds, filters, passes):
    reports, turns = history
    buckets = reports.activity(window=bounds, bucket=bucket, filters=filters)["buckets"]
    days = (date.fromisoformat(bounds["observedBefore"][:10]) - date.fromisoformat(buckets[0]["bucketStart"][:10])).days
    assert len(buckets) == days // (1 if bucket == "day" else 7)
    assert any(row["distinctTurnCount"] != "0" for row in buckets)
    for row in buckets:
        wanted = list(filter(passes, between(turns, row["bucketStart"], row["bucketEnd"])))
        assert int(row["distinctTurnCount"]) == len(wanted)
        assert int(row["distinctSessionCount"]) == len({turn.log for turn in wanted})
        assert int(row["recordedToolInvocationCount"]) == sum(len(turn.uses) for turn in wanted)
        assert counts(row["currentClosureCounts"]) == Counter(turn.closure for turn in wanted)
        assert counts(row["turnResultEvidenceCounts"]) == Counter(turn.outcome for turn in wanted)


def test_a_project_filter_counts_that_project_alone(history):
    reports, turns = history
    (key,) = set(reports.lore.rows("session", "projectKey", leaf("project.path", "eq", "/work/p1")))
    buckets = reports.activity(window=MARCH, bucket="week", filters={"projectKeys": [key]})["buckets"]
    wanted = [turn for turn in between(turns, *MARCH.values()) if turn.log.cwd == "/work/p1"]
    assert sum(int(row["distinctTurnCount"]) for row in buckets) == len(wanted) > 0


def retries_of(turns, tool):
    summary, last = Counter(), {}
    for turn in turns:
        for name, input, failed in turn.uses if turn.active else []:
            if name == tool:
                summary["failedCount"] += failed
                summary["sameInputRepeatCount"] += (turn.log, input) in last
                summary["retryAfterFailureCount"] += last.get((turn.log, input), False)
                last[turn.log, input] = failed
    return +summary


def test_usage_counts_uses_turns_sessions_and_retries(history):
    reports, turns = history
    current, earlier = window("2026-03-05", "2026-03-09"), window("2026-03-01", "2026-03-05")
    order = "absolute-recorded-invocation-change"
    items = reports.usage("tool", window=current, comparisonWindow=earlier, orderBy=order)["items"]
    assert {item["canonicalName"] for item in items} == {*TOOLS["codex"], *TOOLS["claude"]}
    for item in items:
        tool = item["canonicalName"]
        uses, baseline = (
            [
                (turn, failed)
                for turn in between(turns, *bounds.values())
                for name, _, failed in turn.uses
                if name == tool
            ]
            for bounds in (current, earlier)
        )
        using = list({id(turn): turn for turn, _ in uses}.values())
        assert int(item["recordedInvocationCount"]) == int(item["groupedInvocationCount"]) == len(uses)
        assert int(item["recordedFailingInvocationCount"]) == sum(failed for _, failed in uses)
        assert int(item["distinctSessionCount"]) == len({turn.log for turn in using})
        assert item["lastUsedAt"] == max(turn.at for turn in using)
        outcomes = Counter(turn.outcome for turn in using) + Counter(distinctTurnTotal=len(using))
        assert counts(item["containingTurnOutcomeCounts"]) == outcomes
        assert int(item["comparison"]["absoluteRecordedInvocationChange"]) == len(uses) - len(baseline)
        assert counts(item["outOfWindow"]["retrySummary"]) == retries_of(turns, tool)
    changes = [abs(int(item["comparison"]["absoluteRecordedInvocationChange"])) for item in items]
    assert changes == sorted(changes, reverse=True)


@pytest.mark.parametrize(
    ("order", "key"),
    [
        ("recorded-invocation-count", "recordedInvocationCount"),
        ("recorded-failing-invocation-count", "recordedFailingInvocationCount"),
        ("distinct-turn-count", "distinctTurnCount"),
        ("distinct-session-count", "distinctSessionCount"),
        ("last-used", "lastUsedAt"),
    ],
)
def test_usage_pages_in_descending_order(history, order, key):
    reports, _ = history
    whole, paged, more = reports.usage("tool", window=MARCH, orderBy=order), [], {}
    while more is not None:
        page = reports.usage("tool", window=MARCH, orderBy=order, limit=1, **more)
        assert (page["truncated"], page["totalCandidateCount"]) == (page["nextCursor"] is not None, "4")
        paged += page["items"]
        more = page["nextCursor"] and {"cursor": page["nextCursor"]}
    assert paged == whole["items"]
    assert [item[key].zfill(30) for item in paged] == sorted((item[key].zfill(30) for item in paged), reverse=True)


def test_a_capability_used_only_in_the_comparison_window_is_listed(history):
    never = window("2020-01-01", "2020-01-02")
    items = history[0].usage("tool", window=never, comparisonWindow=MARCH, orderBy="last-used")["items"]
    assert [(item["recordedInvocationCount"], item["lastUsedAt"]) for item in items] == [("0", None)] * 4


def test_overview_splits_turns_and_sessions(history):
    reports, turns = history
    overview, active = reports.overview(), [turn for turn in turns if turn.active]
    totals = Counter(indexed=len(active), active=len(active), rolledBack=len(turns) - len(active))
    assert counts(overview["turns"]) == totals + Counter(turn.closure for turn in active)
    assert counts(overview["dedupe"])["strongGroup"] == counts(overview["dedupe"])["weakGroup"] == 8
    assert counts(overview["capabilities"]) == {"total": 4, "tool": 4}
    by_provider = {item["provider"]: int(item["indexedTurnCount"]) for item in overview["providers"]["items"]}
    assert by_provider == Counter(turn.provider for turn in active)
    assert sorted(item["rawSessionCount"] for item in overview["projects"]["items"]) == ["5", "5", "6"]


def test_capabilities_page_by_key_and_a_cursor_binds_every_argument(history):
    reports, _ = history
    first = reports.capabilities("tool", 3)
    second = reports.capabilities("tool", 3, first["nextCursor"])
    keys = [item["capabilityKey"] for item in first["items"] + second["items"]]
    assert (keys, second["nextCursor"]) == (sorted(set(reports.lore.rows("capability-use", "capability.key"))), None)
    for arguments in (("tool", 2, first["nextCursor"]), ("skill", 3, first["nextCursor"]), ("tool", 3, "x")):
        with pytest.raises(BackloreError) as refused:
            reports.capabilities(*arguments)
        assert refused.value.code == "TS_INSIGHTS_CURSOR_STALE"


def test_reports_leave_out_subagents_and_copies(samples):
    reports, own = Reports(samples), [leaf("originScope", "eq", "main"), leaf("turn.visibility", "eq", "active")]
    overview, scopes = reports.overview(), Counter(samples.rows("session", "originScope"))
    assert (counts(overview["sessions"])["subagentExcluded"], counts(overview["scopes"])) == (
        scopes["subagent"],
        scopes,
    )
    prompted = [problem for problem in samples.rows("turn", "problem", *own) if problem]
    assert int(overview["turns"]["active"]) == len(prompted)
    found = reports.search(filters={"observedBefore": "2100-01-01T00:00:00.000Z"})
    assert int(found["totalMatchCount"]) == len(prompted)
    for result in found["results"]:
        assert reports.evidence(result)["turn"]["problemText"].startswith(result["problemExcerpt"])


def test_dedupe_groups_are_judged_over_all_sessions(lore):
    for second in ("same", "same"):
        lore.claude().prompt("alpha").answer("a").prompt(second).answer("b").prompt("end")
    for second in ("one", "other"):
        lore.claude().prompt("beta").answer("a").prompt(second).answer("b").prompt("end")
    lore.claude().prompt("gamma").answer("a")
    lore.claude().prompt("unanswered")
    parent = lore.codex().prompt("delta").answer("a")
    lore.codex(forked_from_id=parent.id).prompt("epsilon").answer("a")
    lore.sync()
    reports = Reports(lore)
    (day,) = reports.activity(window=window("2026-03-02", "2026-03-03"), bucket="day")["buckets"]
    assert list(day["support"].values()) == ["4", "2", "2", "1", "1"]
    assert list(reports.overview()["dedupe"].values()) == ["2", "2", "1", "1"]
    one_session = {"sessionKeys": lore.rows("turn", "sessionKey", leaf("problem", "eq", "alpha"))[:1]}
    assert reports.search(query="alpha", filters=one_session)["results"][0]["dedupe"]["confidence"] == "strong"
    assert "dedupe" not in reports.search(query="unanswered")["results"][0]


def test_undated_turns_are_counted_as_left_out(lore):
    log = lore.claude().prompt("dated").call("ls").prompt("undated").tool("Glob", {"pattern": "*"}).call("ls")
    records = [json.loads(line) for line in log.path.read_text().splitlines()]
    del records[3]["timestamp"]
    log.path.write_text("".join(json.dumps(record) + "\n" for record in records) + "{broken\n")
    lore.sync()
    reports = Reports(lore)
    listed = reports.capabilities("tool")
    assert [item["canonicalName"] for item in listed["items"]] == ["Bash"]
    left_out = {"excludedUndatedTurnCount": "1", "excludedUndatedInvocationCount": "2"}
    assert listed["coverage"].items() >= (left_out | {"fullyExcludedCapabilityCount": "1"}).items()
    assert reports.capabilities("skill")["coverage"]["excludedUndatedTurnCount"] == "0"
    activity = reports.activity(window=MARCH, bucket="week")
    assert activity["coverage"].items() >= left_out.items()
    assert activity["buckets"][0]["recordedToolInvocationCount"] == "1"
    overview = reports.overview()
    assert (overview["turns"]["active"], overview["capabilities"]["tool"]) == ("2", "2")
    assert {"code": "invalid-json-record", "count": "1"} in overview["diagnostics"]["items"]


def test_excluded_sessions_are_counted_and_nothing_else(lore):
    lore.codex(cwd="/work/secret").prompt("hidden words").call("ls").answer("a")
    lore.claude().prompt("public words")
    lore.sync()
    lore.insights("exclude", "add", "project", "/work/secret")
    overview = Reports(lore).overview()
    assert counts(overview["sessions"]) == {"raw": 2, "eligible": 1, "excluded": 1}
    assert counts(overview["scopes"]) == {"main": 1, "unknown": 1}
    assert Reports(lore).search(query="hidden words")["totalMatchCount"] == "1"


def test_turn_evidence_lists_events_then_uses(lore):
    catalog = "<skills_instructions>\n- review: Reviews. (file: /skills/review/SKILL.md)\n</skills_instructions>"
    log = lore.codex().item("message", role="developer", content=[{"type": "input_text", "text": catalog}])
    log.prompt("first " + "long " * 14_000).call("make", "boom", 2)
    log.item("function_call", name="Read", arguments='{"path": "/skills/review/SKILL.md"}', call_id="read")
    log.item("function_call_output", call_id="read", output="text").answer("fixed").prompt("second").answer("ok")
    lore.sync()
    reports = Reports(lore)
    first, second = (reports.search(query=word)["results"][0] for word in ("first", "second"))
    whole = reports.evidence(first)
    turn = whole["turn"]
    assert (turn["factTruncation"], turn["finalAnswerExcerpt"]) == (["problem-text"], "fixed")
    assert (turn["nextUserBoundary"], turn["providerTerminal"], turn["observedEofClosed"]) == (True, "completed", False)
    assert reports.evidence(second)["turn"]["observedEofClosed"]
    events, uses = (
        [entry["fact"] for entry in whole["entries"][:-3]],
        [entry["fact"] for entry in whole["entries"][-3:]],
    )
    names = {None: None, first["turnKey"]: 1, second["turnKey"]: 2}
    assert [
        (
            e["payload"]["kind"],
            names[e["occurredTurnKey"]],
            [(names[t["turnKey"]], t["role"]) for t in e["linkedTurns"]],
        )
        for e in events
    ] == [
        ("skill-catalog-entry", None, []),
        ("turn-lifecycle", None, [(1, "lifecycle")]),
        ("visible-message", 1, [(1, "boundary")]),
        *[("capability-invocation", 1, []), ("capability-result", 1, [])] * 2,
        ("skill-load", 1, []),
        ("visible-message", 1, []),
        ("turn-lifecycle", None, [(1, "lifecycle")]),
        ("visible-message", 2, [(1, "follow-up"), (2, "boundary")]),
    ]
    assert (events[4]["payload"]["providerState"], events[4]["payload"]["exitCode"]) == ("failed", "2")
    assert [(use["turnOrdinal"], use["canonicalName"], use["evidenceRoles"]) for use in uses] == [
        ("0", "exec_command", ["invocation", "result"]),
        ("1", "Read", ["invocation", "result"]),
        ("2", "review", ["corroboration", "invocation"]),
    ]
    for limit in (1, 2):
        pages = [reports.evidence(first, limit)]
        while cursor := pages[-1]["nextCursor"]:
            pages.append(reports.evidence(first, limit, cursor))
        assert [entry for page in pages for entry in page["entries"]] == whole["entries"]
    (skill,) = reports.usage("skill", window=MARCH, orderBy="last-used")["items"]
    assert counts(skill["strengthCounts"]) == {"inferred": 1}
    assert reports.activity(window=MARCH, bucket="week")["buckets"][0]["recordedSkillInvocationCount"] == "1"


def test_evidence_of_a_changed_or_undone_turn_is_refused(lore):
    log = lore.codex().prompt("growing")
    lore.sync()

    def evidence_now():
        (result,) = Reports(lore).search(query="growing")["results"]
        return "evidence", result["turnKey"], "--revision", result["revision"], "--format", "json"

    before = evidence_now()
    log.answer("done")
    lore.sync()
    assert lore.refusal(*before) == "TS_INSIGHTS_TURN_CHANGED"
    after = evidence_now()
    assert lore.json("insights", *after)["turn"]["finalAnswerExcerpt"] == "done"
    log.event("thread_rolled_back", num_turns=1)
    lore.sync()
    assert lore.refusal(*after) == "TS_OPERATION_FAILED"
