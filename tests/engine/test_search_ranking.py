"""Searching in one's own words: ranking, word forms, pasted errors, and how a hit matches."""

from datetime import UTC, datetime, timedelta

import pytest
from harness import Lore

from backlore import Library
from backlore.schemas.periods import period_in

COMMIT = "9f3c2ab47d1e5f60718293a4b5c6d7e8f9012345"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranking")
    lore = Lore(folder / "home", folder / "state")

    def session(name, start="2026-03-02T09:00:00Z"):
        return lore.claude(id=name, start=start)

    session("retry").prompt("The uploader retries forever after a timeout").answer("I capped the backoff.")
    session("wrote").prompt("I wrote the colour scheme down").answer("… The Palette is in Theme.css")
    session("camel").prompt("go").call("rg reset", "func resetWorkingDirectory(path string)")
    session("error").prompt("go").call("go build", "cmd/shop/cart.go:118:2: missing cases in switch of type Kind", 1)
    session("short").prompt("go").call("git commit", f"[main {COMMIT[:7]}] Round prices")
    session("long").prompt("go").call("git rev-parse HEAD", "51d0e7a9c4b3f2e1d0c9b8a7f6e5d4c3b2a19080")
    session("chinese").prompt("数据库的连接池总是超时").answer("我把连接池调大了")
    session("flag").prompt("never verify, no hooks: no verify").call("git commit --no-verify")
    session("titled").prompt("go").answer("done").write({"type": "custom-title", "customTitle": "Giraffe migration"})
    session("january", "2026-01-12T09:00:00Z").prompt("tune the invoice export")
    session("february", "2026-02-12T09:00:00Z").prompt("tune the invoice export")
    parent = session("parent").prompt("look around")
    child = lore.claude(id="parent")
    child.count = 100
    child.path = parent.path.with_suffix("") / "subagents/agent-a1.jsonl"
    child.path.parent.mkdir(parents=True)
    child.prompt("find the quokka fixtures", isSidechain=True, agentId="a1")
    session("old", "2025-01-01T00:00:00Z").prompt("the ledger is off")
    noise = session("noise", "2026-06-01T00:00:00Z").prompt("carry on")
    for n in range(600):
        noise.call("cat", f"ledger line {n} after a check")
    lore.sync()
    return lore


def search(lore, text, **options):
    with Library(lore.places) as library:
        return library.search(text, **options)


@pytest.mark.parametrize(
    ("text", "session", "match"),
    [
        ("uploader timeout", "retry", "exact"),
        ("uploader timeout?", "retry", "close"),
        ("Why did the uploader keep retrying after timeouts?", "retry", "close"),
        ("retry", "retry", "close"),
        ("uploader backoff", "retry", "close"),
        ("writing scheme", "wrote", "close"),
        ("uplaoder timeout", "retry", "close"),
        ("uplaoder", "retry", "partial"),
        ("uploader kafka sharding", "retry", "partial"),
        ("resetWorkingDir", "camel", "close"),
        ("WorkingDirectory", "camel", "close"),
        ("reset_working_directory", "camel", "close"),
        ("internal/order.go:7:14: missing cases in switch of type Kind", "error", "close"),
        (COMMIT, "short", "close"),
        (COMMIT[:10], "short", "close"),
        ("51d0e7a", "long", "close"),
        ("51d0", "long", "close"),
        ("为什么连接池会超时？", "chinese", "close"),
        ("上次数据库超时是怎么回事", "chinese", "close"),
        ("蓝牙配对超时", "chinese", "partial"),
        ("--no-verify", "flag", "exact"),
        ("giraffe", "titled", "close"),
        ("invoice export", "february", "exact"),
        ("invoice export in January", "january", "close"),
        ("invoice export 2026-01-12", "january", "close"),
        ("ledger", "old", "exact"),
    ],
)
def test_the_wanted_session_comes_first(history, text, session, match):
    first = search(history, text)[0]
    assert (first.session.native_id, first.match) == (session, match)


def test_partial_hits_name_what_is_missing_and_are_no_answer(history):
    [hit] = history.json("search", "--json", "uploader kafka sharding", status=3)["hits"]
    assert (hit["match"], hit["missing"]) == ("partial", ["kafka", "sharding"])
    assert "No text has: kafka, sharding" in history.run("search", "uploader kafka sharding", status=3).stdout


def test_a_correction_is_shown(history):
    assert history.json("search", "--json", "uplaoder timeout")["corrections"] == {"uplaoder": "uploader"}
    assert '"uploader" in place of "uplaoder"' in history.run("search", "uplaoder", status=3).stdout


def test_exact_hits_leave_no_room_for_partial_ones_and_can_be_asked_for_alone(history):
    assert {hit.match for hit in search(history, "uploader after")} == {"exact"}
    assert history.json("search", "--json", "--exact", "retry", status=3)["hits"] == []
    assert len(search(history, "ledger", limit=1000)) == 601


def test_quotes_and_exclusions_stay_strict(history):
    assert search(history, '"uploader retry" timeout') == []
    assert search(history, "uploader retry -forever") == []
    assert [hit.match for hit in search(history, '"uploader retries" timeouts')] == ["close"]


def test_a_sub_agent_s_hit_leads_to_its_parent(history):
    [hit] = history.search("quokka")
    assert (hit["session"], hit["parent"]) == ("claude-code:a1", "claude-code:parent")


def test_a_snippet_keeps_its_letter_case_and_marks_other_forms(history):
    snippet = search(history, "palettes")[0].snippet
    assert snippet.text == "… The Palette is in Theme.css"
    assert [snippet.text[start:end] for start, end in snippet.marks] == ["Palette"]


def test_the_board_is_searched_in_the_same_way_and_q_is_not(lore):
    lore.run("share", "--title", "Retries use jitter", "--body", "The uploader backs off.")
    lore.run("share", "--title", "Prices are in cents", "--body", "")
    for text in ("uploader retry", "why do we use jiter for retrying?", "ploader bac"):
        assert [entry["title"] for entry in lore.json("context", "--json", "--search", text)["entries"]] == [
            "Retries use jitter"
        ]
    lore.run("context", "--q", "uploader retry", status=3)
    lore.run("context", "--search", "uploader -jitter", status=3)


@pytest.mark.parametrize(
    ("text", "first", "days"),
    [
        ("what broke yesterday", "2026-10-29", 1),
        ("Last Week", "2026-10-19", 7),
        ("this week", "2026-10-26", 7),
        ("last month", "2026-09-01", 30),
        ("last Tuesday", "2026-10-27", 1),
        ("3 days ago", "2026-10-27", 1),
        ("in December", "2025-12-01", 31),
        ("on 24 October, 2023", "2023-10-24", 1),
        ("May 3rd", "2026-05-03", 1),
        ("July 2023", "2023-07-01", 31),
        ("上周的超时", "2026-10-19", 7),
        ("2025年3月", "2025-03-01", 31),
    ],
)
def test_a_time_is_found_in_a_question(text, first, days):
    clock = datetime(2026, 10, 30, 12).astimezone(UTC).timestamp() * 1000
    start = datetime.fromisoformat(first)
    assert period_in(text, clock).ranges[0] == (start.timestamp() * 1000, (start + timedelta(days)).timestamp() * 1000)


@pytest.mark.parametrize("text", ["it may fail", "date.today()", "logs/2026-01-02.txt", "port 2049", "2026-13-45"])
def test_other_text_names_no_time(text):
    assert period_in(text, 1_793_350_369_000) is None


def test_a_commit_is_found_from_within_a_question(history):
    hits = search(history, f"which session made the commit {COMMIT[:9]}?")
    assert hits[0].session.native_id == "short"


@pytest.mark.parametrize(
    "text", ["CVE-2021-44228 invoice export", "where is billing/vat.rs in the invoice export", "why tune C++ export"]
)
def test_an_absent_name_is_missed_although_it_has_digits_or_symbols(history, text):
    hits = search(history, text)
    assert hits
    assert not hits.is_answered
    assert all(hit.missing for hit in hits)


@pytest.mark.parametrize("text", ['why "export the invoice"?', 'invoice -"invoice export".', '为什么"连接池超时"呢'])
def test_quotes_stay_strict_within_a_sentence(history, text):
    assert search(history, text) == []


def test_a_lone_word_s_distant_relative_is_no_answer(history):
    assert not search(history, "tunable").is_answered


def test_a_question_that_names_only_a_day_points_to_the_list(history):
    assert "list --since 2026-03-02 --until 2026-03-02" in search(history, "what did I do on 2026-03-02").searched


def test_odd_and_excessive_texts(history):
    assert not search(history, "what is _'s role").is_answered
    assert "more than 100" in history.run("search", " ".join(["a", *(f"-w{n}" for n in range(101))]), status=1).stderr


def test_an_unfinished_word_is_completed_after_its_whole_occurrences(lore):
    lore.claude().prompt("go").call("ls", "a long listing with src/App.ts in it")
    for n in range(5):
        lore.claude().prompt(f"Split App.tsx into {n} views")
    lore.sync()
    with Library.open(lore.state) as library:

        def completions(text, limit=20):
            hits = library.search(text, as_typed=True, limit=limit)
            return [hit.is_completion for hit in hits], hits.more

        assert completions("App.ts") == ([False, *[True] * 5], False)
        assert completions("App.ts", 3) == ([False, True, True], True)
        assert completions("App.ts", 1) == ([False], True)
        assert completions("App.ts ") == ([False], False)
        assert completions("App.tsx", 5) == completions("spl") == ([False] * 5, False)
