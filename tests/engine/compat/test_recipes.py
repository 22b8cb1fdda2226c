"""The seven standard recipes."""

import json
import random
from collections import Counter
from datetime import datetime, timedelta

import msgspec
import pytest
from harness import Lore, leaf
from naive_recipes import Naive

from backlore.engine.compat.insights.recipes import solution_recall
from backlore.engine.compat.insights.recipes.run import STANDARD, run_recipe
from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.errors import BackloreError
from backlore.schemas.recipes import RECIPE_REQUEST, RecipeResponse


def window(after="2020-01-01", before="2030-01-01"):
    spelled = (datetime.fromisoformat(bound).isoformat(timespec="milliseconds")[:23] + "Z" for bound in (after, before))
    return dict(zip(("after", "before"), spelled, strict=True))


def request_for(**more):
    return {"format": RECIPE_REQUEST, "window": window(), "filters": {}, "limit": 50} | more


def recipe(lore, name, **more):
    with open_snapshot(lore.places) as snapshot:
        return json.loads(msgspec.json.encode(run_recipe(snapshot, name, request_for(**more))))


def items(lore, name, **more):
    return recipe(lore, name, **more)["items"]


def refusal(lore, name, **more):
    with pytest.raises(BackloreError) as raised:
        recipe(lore, name, **more)
    return raised.value.code


def write_history(lore, between_steps=lambda: None):
    """Sessions that overlap, tie in time, cross midnight, retry, undo, copy each other and lack times."""
    draw = random.Random(7)
    logs = [
        draw.choice([lore.codex, lore.claude])(
            id=f"{n:08}-0000-4000-8000-000000000000",
            cwd=f"/work/{draw.choice('abc')}",
            start=f"2026-03-0{draw.choice('23')}T23:5{draw.choice('789')}:00Z",
        )
        for n in range(9)
    ]
    for step in range(72):
        log = draw.choice(logs).prompt(f"{draw.choice(['alpha', 'beta', 'alpha beta'])} task {step}")
        for _ in range(draw.randrange(6)):
            if draw.random() < 0.4:
                log.edit(f"src/{draw.choice(['a.py', 'b.py', 'c.MD'])}", "x", "y")
            else:
                log.call(draw.choice(["make", "lint"]), draw.choice(["gamma", "beta"]), draw.choice([0, 1, 1, None]))
            log.wait(hours=draw.choice([0] * 20 + [24]))
        log.answer("delta").write({"type": "last-prompt"})
        if hasattr(log, "event") and draw.random() < 0.3:
            if step % 2:
                between_steps()
            log.event("thread_rolled_back", num_turns=2)
        if step % 24 == 0:
            between_steps()
    original = next(log for log in logs if hasattr(log, "row"))
    resumed = lore.claude(id="99999999-0000-4000-8000-000000000000", cwd=original.cwd, start="2026-03-09T10:00:00Z")
    resumed.raw(original.path.read_bytes().replace(f'"{original.id}"'.encode(), f'"{resumed.id}"'.encode()))
    resumed.prompt("alpha again", timestamp=None).call("make", "gamma", 1).raw(b"not json\n").answer("beta")
    resumed.prompt("alpha long " + "filler " * 50_000 + "beta").answer("done")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    lore = Lore(folder / "home", folder / "state")
    write_history(lore)
    lore.sync()
    return lore


@pytest.fixture(scope="module", params=["history", "samples"])
def naive(request):
    return Naive(request.getfixturevalue(request.param))


def random_requests(naive, count=12):
    draw, events = random.Random(3), [event for event in naive.rows["event"] if event["observedAt"]]
    yield request_for(allowDegraded=True)
    for _ in range(count):
        after, before = sorted(draw.sample(sorted({event["observedAt"] for event in events}), 2))
        event = draw.choice([event for event in events if after <= event["observedAt"] < before])
        filters = [{}, {}, {"providers": [event["provider"]]}, {"projectKeys": [event["projectKey"] or "0" * 64]}]
        yield request_for(window={"after": after, "before": before}, filters=draw.choice(filters), allowDegraded=True)


def assert_covers(response, events):
    matching, counts = response["coverage"]["matching"], Counter(event["completeness"] for event in events)
    for name in ("full", "summary", "unloaded", "truncated", "unavailable"):
        assert int(matching[f"{name}RecordCount"]) == counts[name]
    assert int(matching["missingTimestampCount"]) == sum(not event["observedAt"] for event in events)


def test_capability_contexts_equal_a_naive_count(naive):
    for request in random_requests(naive):
        response, expected = recipe(naive.lore, "capability-contexts", **request), naive.capabilities(request)
        assert int(response["totalItemCount"]) == len(expected)
        for item in response["items"]:
            assert expected[item["capability"]["capabilityKey"]] == {
                "states": +Counter({state: int(n) for state, n in item["invocationTerminalCounts"].items()}),
                "turns": int(item["distinctTurnCount"]),
                "sessions": int(item["distinctSessionCount"]),
                "last": item["lastUsedAt"],
                "projects": [(p["projectKey"], int(p["recordedInvocationCount"])) for p in item["topProjects"]],
                "beside": [(c["capabilityKey"], int(c["distinctTurnCount"])) for c in item["coOccurringCapabilities"]],
                "representatives": [
                    (turn["turnKey"], int(turn["recordedInvocationCount"])) for turn in item["representativeTurns"]
                ],
            }
        assert_covers(response, [e for e in naive.chosen("event", request) if e["event.kind"].startswith("capability")])


def test_a_window_picks_whole_chains(naive):
    every = items(naive.lore, "failure-chains", allowDegraded=True, filters={"providers": ["claude"]})
    assert 0 < len(every) < 50
    assert every == sorted(every, key=lambda chain: (-int(chain["failedResultCount"]), chain["chainKey"]))
    for n, request in enumerate(random_requests(naive, 30)):
        kinds = [[], ["capability-result"], ["capability-invocation"], ["compaction"]][n % 4]
        request["filters"] |= {"providers": ["claude"], "eventKinds": kinds}
        matching = {event["eventKey"] for event in naive.chosen("event", request)}
        expected = [chain for chain in every if matching & {attempt["eventKey"] for attempt in chain["attempts"]}]
        assert items(naive.lore, "failure-chains", **request) == expected


def test_file_workflows_equal_a_naive_count(naive):
    for request in random_requests(naive):
        response, expected = recipe(naive.lore, "file-workflow-signals", **request), naive.files(request)
        assert int(response["totalItemCount"]) == len(expected)
        for item, (session, counts, events) in zip(response["items"], expected[:50], strict=True):
            recorded = {name: int(n) for name, n in item["recordedCounts"].items() if not name.endswith("Like")}
            assert (item["sessionKey"], +Counter(recorded)) == (session, counts)
            assert [event["eventKey"] for event in item["events"]] == events
        with_files = {key for _, _, events in expected for key in events}
        assert_covers(response, [event for event in naive.rows["event"] if event["eventKey"] in with_files])


def test_token_hotspots_equal_a_naive_sum(naive):
    for request in random_requests(naive):
        assert naive.tokens(request) == {
            (item["provider"], item["model"], item["projectKey"]): (
                item["recordedTokenTotals"],
                item["evidence"]["eventKey"],
            )
            for item in items(naive.lore, "token-hotspots", **request)
        }


def test_activity_shifts_equal_a_walk_through_every_event(naive):
    for request in list(random_requests(naive, 6))[1:]:
        day = datetime.fromisoformat(request["window"]["after"][:10])
        request["window"] = window(str(day - timedelta(days=1)), str(day + timedelta(days=12)))
        request["filters"] = request["filters"] | {"bucket": "day"}
        response = recipe(naive.lore, "activity-shifts", **request)
        assert list(naive.days(request)) == [
            {
                "switches": int(item["observedContextSwitchCount"]),
                "projects": int(item["distinctProjectCount"]),
                "first": item["evidence"] and item["evidence"]["sessionKey"],
                "tokens": item["recordedTokenTotals"],
                "turns": int(item["distinctTurnCount"]),
                "uses": int(item["recordedToolInvocationCount"]) + int(item["recordedSkillInvocationCount"]),
            }
            for item in response["items"]
        ]
        assert_covers(response, naive.chosen("event", request))


def test_solution_recall_equals_a_naive_ranking(naive, monkeypatch):
    monkeypatch.setattr(solution_recall, "_EVENTS_AT_ONCE", 150)
    for n, request in enumerate(random_requests(naive)):
        kinds = [[], ["capability-result"], ["visible-message", "context-message"], []][n % 4]
        request |= {"limit": [3, 50][n % 2]}
        request["filters"] |= {"text": "alpha beta gamma cart failed", "eventKinds": kinds}
        response, expected = recipe(naive.lore, "solution-recall", **request), naive.matches(request)
        assert [item["eventKey"] for item in response["items"]] == [e["eventKey"] for e in expected[: request["limit"]]]
        assert int(response["totalItemCount"]) == len(expected)
        assert_covers(response, expected)


def test_timelines_list_every_event_with_the_copies(naive):
    for request in random_requests(naive):
        for event in naive.chosen("event", request, copies=True)[-1:]:
            request["filters"] = {"sessionKeys": [event["sessionKey"]]}
            response, expected = recipe(naive.lore, "session-timeline", **request), naive.chosen("event", request, True)
            listed = [(item["sequenceOrdinal"], item["eventKey"]) for item in response["items"]]
            assert listed == list(enumerate(event["eventKey"] for event in expected[:50]))
            assert (int(response["totalItemCount"]), response["truncated"]) == (len(expected), len(expected) > 50)
            assert_covers(response, expected)


def requests_of_all(lore):
    [session, *_] = lore.rows("capability-use", "sessionKey")
    own = {
        "activity-shifts@1": {"window": window("2026-03-01", "2026-03-20"), "filters": {"bucket": "day"}},
        "solution-recall@1": {"filters": {"text": "gamma"}},
        "session-timeline@1": {"filters": {"sessionKeys": [session]}},
    }
    return [(known, request_for(allowDegraded=True, **own.get(known.name, {}))) for known in STANDARD]


def test_a_series_of_syncs_answers_as_one_import(history, lore):
    lore.share_secret(history)
    write_history(lore, lore.sync)
    lore.sync()
    for known, request in requests_of_all(history):
        one, many = (recipe(store, known.name, **request) for store in (history, lore))
        for item in (*one["items"], *many["items"]):
            item.pop("closureEvaluatedAt", None)
        assert (many["items"], many["coverage"]) == (one["items"], one["coverage"]), known.name


def test_the_command_gives_one_line_of_the_declared_shape_and_no_verdict(history):
    for known, request in requests_of_all(history):
        arguments = ("insights", "recipe", known.name.removesuffix("@1"), "--request", "-", "--format", "json")
        done = history.run(*arguments, stdin=json.dumps(request))
        response = msgspec.json.decode(done.stdout, type=RecipeResponse[known.item])
        assert (response.name, done.stderr, done.stdout.count("\n")) == (known.name, "", 1)
        assert response.items
        assert not any(word in done.stdout.lower() for word in ("productiv", "quality", "score", "caused", "fixed"))


def test_the_samples_red_test_is_resolved_and_their_migration_never_succeeded(samples):
    for provider in ("claude", "codex"):
        failed = leaf("capability.terminalState", "eq", "failed"), leaf("provider", "eq", provider)
        commands = dict(samples.rows("capability-use", ["attempt.chainKey", "capability.command"], *failed))
        chains = items(samples, "failure-chains", allowDegraded=True, filters={"providers": [provider]})
        statuses = [(commands.get(chain["chainKey"]) or "", chain["status"]) for chain in chains]
        assert "resolved" in {status for command, status in statuses if "test" in command}
        assert {status for command, status in statuses if "migrate" in command} == {"never-succeeded"}


def test_all_four_statuses_of_a_chain(lore):
    log = lore.codex().prompt("go").call("red", "no", 1).edit("a.py", "x", "y").call("red", "ok")
    log.call("broken", "no", 2).call("broken", "no", 2).call("other", "ok").call("lost", exit_code=None)
    log.call("killed", "no", 1).call("killed", "", -9).answer("done").prompt("again").call("broken", "ok")
    lore.claude().prompt("go").call("red", "no", 1)
    lore.sync()
    [key] = set(lore.rows("capability-use", "capability.key", leaf("capability.command", "eq", "broken")))
    commands = dict(lore.rows("capability-use", ["attempt.chainKey", "capability.command"]))
    found = items(lore, "failure-chains", filters={"capabilityKeys": [key]})
    chains = {commands[chain["chainKey"]]: chain for chain in found}
    assert len(found) == 4
    assert {name: (c["status"], c["eventCount"], c["failedResultCount"]) for name, c in chains.items()} == {
        "red": ("resolved", "4", "1"),
        "broken": ("never-succeeded", "4", "2"),
        "lost": ("abandoned", "1", "0"),
        "killed": ("unknown", "4", "1"),
    }
    call, failure, _, success = chains["red"]["attempts"]
    assert (call["evidence"], call["output"], call["providerState"]) == (call["input"]["reference"], None, None)
    assert (failure["error"], failure["exitCode"], failure["providerState"]) == (failure["output"], "1", "failed")
    assert (success["error"], success["evidence"]) == (None, success["output"]["reference"])


def test_forks_and_repeats_are_no_independent_support(lore):
    original = lore.codex().prompt("one").call("make").answer("done")
    lore.codex(forked_from_id=original.id, start="2026-03-03T09:00:00Z").prompt("two").call("make").call("lint")
    for _ in range(2):
        lore.claude().prompt("the same").call("make").answer("done")
    lore.claude().prompt("no answer yet").call("make")
    lore.sync()
    counts = ["recordedInvocation", "groupedInvocation", "ungroupedInvocation", "distinctSession"]
    counts += ["distinctDedupeGroup", "strongGroupMemberInvocation", "weakGroupMemberInvocation"]
    assert {
        item["capability"]["canonicalName"]: [int(item[f"{name}Count"]) for name in counts]
        for item in items(lore, "capability-contexts")
    } == {"exec_command": [3, 3, 0, 2, 1, 3, 0], "Bash": [3, 2, 1, 3, 1, 0, 2]}


def test_an_attempt_is_not_confirmed_and_the_signals_are_estimates(lore):
    reader, writer = lore.claude().prompt("read"), lore.claude().prompt("write")
    for name in "abc":
        reader.tool("Read", {"file_path": f"/home/dev/shop/{name}.PY"})
        writer.edit(f"{name}.py", "x", "y")
    writer.tool("Write", {"file_path": "notes.md"}, None).tool("Write", {"file_path": "a.py"}, "denied", failed=True)
    lore.sync()
    response = recipe(lore, "file-workflow-signals")
    wrote, read = response["items"]
    counts = {name: int(n) for name, n in wrote["recordedCounts"].items() if n != "0"}
    assert counts == {"edit": 3, "write": 2, "attempted": 5, "confirmed": 3, "failed": 1} | {
        "distinctPath": 4,
        "documentLike": 1,
        "implementationLike": 4,
    }
    assert [name for name, signal in wrote["estimated"].items() if signal is True] == ["implementationHeavy"]
    assert [name for name, signal in read["estimated"].items() if signal is True] == ["researchHeavy", "docVoid"]
    assert (read["events"][0]["relativePath"], read["recordedCounts"]["implementationLike"]) == ("a.PY", "3")
    assert [(f["path"], f["kind"]) for f in response["provenance"]["fields"]] == [("items.*.estimated", "estimated")]


def test_a_missing_token_number_is_never_zero(lore):
    lore.codex().prompt("go").answer("done").usage(input=1, cached=None, output=1)
    lore.claude(start="2026-03-03T09:00:00Z").prompt("go").answer("done")
    lore.sync()
    claude, codex = items(lore, "token-hotspots")
    assert (claude["provider"], claude["recordedTokenTotals"]["total"]) == ("claude", None)
    assert (codex["recordedTokenTotals"]["cachedInput"], codex["recordedTokenTotals"]["total"]) == (None, "112")
    assert codex["metricCoverage"]["cachedInput"] == {"presentEventCount": "1", "totalEventCount": "2"}
    later, earlier = window("2026-03-03", "2026-03-05"), window("2026-03-02", "2026-03-04")
    first, empty = items(lore, "activity-shifts", window=later, comparisonWindow=earlier, filters={"bucket": "day"})
    changes = first["comparison"]["recordedTokenTotals"]
    assert changes["output"] == {"baseline": "11", "current": "10", "absoluteChange": "-1"}
    assert changes["total"] == {"baseline": None, "current": None, "absoluteChange": None}
    assert (set(empty["recordedTokenTotals"].values()), empty["evidence"]) == ({"0"}, None)


def test_recall_and_timeline_follow_a_retry(lore):
    log = lore.claude().prompt("go").call("make", "zebra crossing", 1).call("make", "ok").call("lint", "zebra", 1)
    log.answer("It passes.")
    lore.sync()
    both, one = items(lore, "solution-recall", filters={"text": "zebra crossing", "eventKinds": ["tool-result"]})
    passed = lore.rows("event", "tool.output", leaf("tool.terminalState", "eq", "completed"))[-1]["reference"]
    assert (both["subsequentSuccess"]["evidence"], one["subsequentSuccess"]) == (passed, None)
    assert (both["finalAnswer"], [both["turnRevision"]]) == ("It passes.", lore.rows("turn", "revision"))
    filters = {"sessionKeys": lore.rows("session", "sessionKey"), "eventKinds": ["tool-invocation", "tool-result"]}
    timeline = items(lore, "session-timeline", filters=filters)
    assert [item["repeatGroup"]["bucket"] for item in timeline] == ["2-3"] * 4 + ["1"] * 2
    assert timeline[1]["metadata"].items() >= {"providerState": "failed", "exitCode": "1"}.items()


def test_only_a_gap_in_scope_is_refused(history):
    filters = {"bucket": "day"}
    with_gap = {"window": window("2026-03-09", "2026-03-10"), "filters": filters}
    assert refusal(history, "activity-shifts", **with_gap) == "TS_INSIGHTS_COVERAGE_INCOMPLETE"
    coverage = recipe(history, "activity-shifts", **with_gap, allowDegraded=True)["coverage"]
    assert (coverage["degraded"], coverage["diagnostics"]) == (True, ["TS_INSIGHTS_RECIPE_PARTIAL_COVERAGE"])
    before = recipe(history, "activity-shifts", window=window("2026-03-02", "2026-03-03"), filters=filters)
    assert not before["coverage"]["degraded"]


def test_too_many_entries_are_refused_or_cut_with_exact_counts(lore):
    log = lore.claude().prompt("go")
    for _ in range(100):
        log.tool("Read", {"file_path": "/" + "long" * 3000})
    lore.sync()
    assert refusal(lore, "file-workflow-signals") == "TS_QUERY_TOO_BROAD"
    response = recipe(lore, "file-workflow-signals", allowDegraded=True)
    [item] = response["items"]
    assert (item["recordedCounts"]["read"], response["coverage"]["degraded"]) == ("100", True)
    assert 3_900_000 < len(msgspec.json.encode(response)) <= 3_932_160


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("token-hotspots", {"window": window("2026-03-02", "2026-03-02")}),
        ("token-hotspots", {"window": {"after": "2026-02-30T00:00:00.000Z", "before": "2027-01-01T00:00:00.000Z"}}),
        ("token-hotspots", {"window": None}),
        ("token-hotspots", {"limit": 51}),
        ("token-hotspots", {"cursor": None}),
        ("token-hotspots", {"comparisonWindow": window()}),
        ("token-hotspots", {"filters": {"text": "x"}}),
        ("token-hotspots", {"filters": {"turnKeys": ["0" * 64]}}),
        ("token-hotspots", {"filters": {"providers": ["codex", "codex"]}}),
        ("capability-contexts", {"filters": {"eventKinds": ["compaction"]}}),
        ("solution-recall", {}),
        ("session-timeline", {}),
        ("session-timeline", {"filters": {"sessionKeys": ["0" * 64, "1" * 64]}}),
        ("activity-shifts", {"window": window("2026-03-02", "2026-03-09")}),
        ("activity-shifts", {"filters": {"bucket": "day"}}),
        ("activity-shifts", {"window": window("2026-03-03", "2026-03-10"), "filters": {"bucket": "week"}}),
        (
            "activity-shifts",
            {"window": window("2026-03-02", "2026-03-04"), "comparisonWindow": window("2026-03-01", "2026-03-02")}
            | {"filters": {"bucket": "day"}},
        ),
    ],
)
def test_an_invalid_request_is_refused(history, name, more):
    assert refusal(history, name, **more) == "TS_INSIGHTS_REQUEST_INVALID"


def test_usage_errors_have_their_codes(history, lore):
    options = ("--request", "-", "--format", "json")
    assert history.refusal("recipe", "delivery-trace@1", *options) == "TS_USAGE_INVALID_VALUE"
    assert history.refusal("recipe", *options) == "TS_USAGE_MISSING_ARGUMENT"
    assert history.refusal("recipe", "token-hotspots", "--format", "json") == "TS_USAGE_OPTION_DEPENDENCY"
    assert lore.refusal("recipe", "token-hotspots", *options, request="{") == "TS_INSIGHTS_NOT_INDEXED"
    assert refusal(history, "solution-recall", filters={"text": "x" * 8193}) == "TS_QUERY_TOO_LONG"
    assert refusal(history, "solution-recall", filters={"text": "?"}) == "TS_QUERY_TOO_BROAD"
