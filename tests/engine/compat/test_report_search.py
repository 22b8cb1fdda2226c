"""`insights search`: its terms, its ranking, its filters and the tool paths that it finds."""

import math
import random
import sqlite3

import pytest
from harness import Lore, leaf
from reporting import Reports, window

from backlore.engine.store import turn_terms
from backlore.schemas.errors import BackloreError

PROMPTS = [
    "fix parseHTTPHeader in a_b.py",
    "修复连接超时",
    "连接池已满",
    "call `retry` again",
    "ＦＵＬＬ width, привет",
    "长" * 200 + " cut",
    *(f"common task n{n}x" for n in range(10)),
]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    lore = Lore(folder / "home", folder / "state")
    log = lore.claude()
    for prompt in PROMPTS:
        log.prompt(prompt).answer("onlyinanswer")
    log.prompt("look it up").tool("WebFetch", {"url": "x"}, "onlyinoutput", failed=True).call("ls").answer("a")
    log.prompt("once more").tool("WebFetch", {"url": "x"}).call("ls", exit_code=1)
    lore.codex(start="2026-04-01T09:00:00Z").prompt("common task, finished").answer("a")
    lore.sync()
    return Reports(lore)


def found(reports, **request):
    return [result["problemExcerpt"] for result in reports.search(**request)["results"]]


def test_the_analyzer_gives_two_streams():
    text = "parseHTTPHeader a_b.py 连接超时"
    assert " ".join(turn_terms.natural_terms(text)) == "parsehttpheader a b py 连接 连接超 接超 接超时 超时"
    assert " ".join(turn_terms.code_terms(text)) == "parsehttpheader parse http header a_b.py a b py"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a `b` c ``d ` e`` f", ["b", "d ` e"]),
        ("a\n```python\nb\n```\nc", ["b\n"]),
        ("a\r\n~~~\r\nb\r\n~~~\r\nc", ["b\r\n"]),
        ("a\n```\nnever closed", ["never closed"]),
        ("a ` b", []),
    ],
)
def test_markdown_code_is_told_from_prose(text, code):
    assert [stretch for stretch, in_code in turn_terms.stretches(text) if in_code] == code


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("PARSEHTTPHEADER", PROMPTS[:1]),
        ("httpThing", PROMPTS[:1]),
        # A plain word is no code term, and the part of an identifier is no natural one.
        ("header", []),
        ("连接超时", PROMPTS[1:3]),
        ("retry_count", PROMPTS[3:4]),
        ("full", PROMPTS[4:5]),
        ("Привет", PROMPTS[4:5]),
        ("fetch", ["once more", "look it up"]),
        ("onlyinanswer onlyinoutput", []),
        ('"fix" OR (NEAR *', PROMPTS[:1]),
        # A term that over a fifth of the turns have is dropped beside a rarer one.
        ("common fix", PROMPTS[:1]),
    ],
)
def test_a_turn_matches_by_any_kept_term(reports, query, wanted):
    assert found(reports, query=query) == wanted


def test_a_long_query_finds_what_its_known_words_do(reports):
    unknown = " ".join(f"absent{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")
    for query in ("fix again", "привет full", "连接超时 cut", "a_b.py retry_count"):
        short, long = (reports.search(query=text)["results"] for text in (query, f"{query} {unknown}"))
        assert short
        assert [result["turnKey"] for result in long] == [result["turnKey"] for result in short]


@pytest.mark.parametrize("text", [*PROMPTS[:6], "é—x 池 a连接b `HTTP2Go` Done. ```\nword", "哈哈哈 ."])
def test_a_sync_counts_the_terms_that_the_analyzer_gives(text):
    plain = turn_terms.plain(text)
    assert turn_terms.sizes(text)[:2] == (len(turn_terms.natural_terms(plain)), len(turn_terms.code_terms(plain)))


def test_common_terms_stay_when_there_are_no_others(reports):
    response = reports.search(query="common task", limit=2)
    assert (response["totalMatchCount"], len(response["results"])) == ("11", 2)


def test_excerpts_end_on_a_character(reports):
    (result,) = reports.search(query="cut")["results"]
    assert (result["problemExcerpt"], result["problemTruncated"]) == ("长" * 170, True)
    assert reports.search(query="once")["results"][0]["finalAnswerExcerpt"] == ""


def test_a_state_filter_applies_to_the_use_that_the_key_names(reports):
    (key,) = set(reports.lore.rows("capability-use", "capability.key", leaf("capability.canonicalName", "eq", "Bash")))
    assert found(reports, filters={"toolCapabilityKeys": [key]}) == ["once more", "look it up"]
    failed = {"toolCapabilityKeys": [key], "capabilityTerminalStates": ["failed"]}
    assert found(reports, filters=failed) == ["once more"]
    assert found(reports, filters={"skillCapabilityKeys": [key]}) == []


def test_filters_and_the_order_by_time(reports):
    finished = ["common task, finished"]
    assert found(reports, query="common", filters={"resultEvidence": ["provider-completed"]}) == finished
    assert found(reports, filters={"providers": ["codex", "other"]}) == finished
    assert found(reports, filters={"closureStates": ["open"]}) == ["once more"]
    response = reports.search(query="common", orderBy="observed-desc", filters=window("2026-03-01", "2026-04-01"))
    assert [(r["problemExcerpt"], r["score"]) for r in response["results"]] == [(p, None) for p in PROMPTS[:5:-1]]


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"filters": {"providers": []}}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"query": " \n"}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"query": None}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"filters": {"providers": ["codex"]}, "orderBy": "relevance"}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"filters": {"providers": ["codex", "codex"]}}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"filters": {"capabilityTerminalStates": ["failed"]}}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"filters": window("2026-02-30", "2026-04-01")}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"filters": window("2026-04-01", "2026-04-01")}, "TS_INSIGHTS_REQUEST_INVALID"),
        ({"query": "fix", "orderBy": "observed-desc"}, "TS_INSIGHTS_REQUEST_INVALID"),
        (
            {"query": "fix", "orderBy": "observed-desc", "filters": window("2025-01-01", "2026-01-03")},
            "TS_INSIGHTS_REQUEST_INVALID",
        ),
        ({"query": "长" * 2731}, "TS_QUERY_TOO_LONG"),
        ({"query": "a ?!"}, "TS_QUERY_TOO_BROAD"),
        ({"query": "长"}, "TS_QUERY_TOO_BROAD"),
    ],
)
def test_a_faulty_request_is_refused(reports, request_, code):
    with pytest.raises(BackloreError) as refused:
        reports.search(**request_)
    assert refused.value.code == code


def test_scores_follow_sqlites_own_bm25(lore):
    rng, log = random.Random(3), lore.claude()
    words = [f"{a}{b}" for a in "bcdfghklmn" for b in ("ar", "et", "il", "on", "us", "ym")]
    prompts = list(dict.fromkeys(" ".join(rng.choices(words, k=rng.randrange(1, 12))) for _ in range(150)))
    for prompt in prompts:
        log.prompt(prompt)
    lore.sync()
    oracle = sqlite3.connect(":memory:")
    oracle.execute("CREATE VIRTUAL TABLE turns USING fts5(natural_terms)")
    oracle.executemany("INSERT INTO turns VALUES (?)", [(prompt,) for prompt in prompts])
    for query in ("bar", "cet dil", "fon gus hym"):
        terms = query.split()
        idf = {t: math.log((len(prompts) + 1) / (sum(t in p.split() for p in prompts) + 1)) + 1 for t in terms}
        ranked = oracle.execute("SELECT * FROM turns(?) ORDER BY bm25(turns, 8), rowid", (" OR ".join(terms),))
        wanted = {}
        for rank, (prompt,) in enumerate(ranked, 1):
            share = sum(idf[term] for term in terms if term in prompt.split()) / sum(idf.values())
            wanted[prompt] = round(1e6 * (0.45 * 61 / (60 + rank) + 0.4 * share + 0.15 * (query in prompt)))
        results = Reports(lore).search(query=query)["results"]
        scores = [(result["problemExcerpt"], result["score"]["relevancePpm"]) for result in results]
        assert scores == sorted(wanted.items(), key=lambda pair: -pair[1])[:50]


def test_recurring_tool_sequences_form_families(lore):
    def turn(prompt, tools):
        log = lore.claude().prompt(f"deploy {prompt}")
        for tool in tools:
            log.tool(tool, {}, failed=tool == "B")
        return log.answer("done")

    usual = "AABCDEFGHIJKLMNOPQ"
    for n, tools in enumerate([usual] * 4 + [usual.replace("PQ", "PZQ")] + ["XY"] * 5 + ["YX"] * 4 + [""]):
        turn(f"n{n}", tools).prompt("thanks")
    for _ in range(5):
        turn("copies", "V").prompt("thanks")
    turn("still open", "XY")
    lore.sync()
    paths = Reports(lore).search(query="deploy")["evidencePaths"]
    assert [paths[key] for key in ("rawMatchCount", "eligibleTurnCount", "independentGroupCount")] == ["21", "19", "15"]
    short, long = paths["families"]
    assert [node["providerScopedName"] for node in short["nodes"]] == ["claude:X", "claude:Y"]
    assert [node["repeatBucket"] for node in long["nodes"]] == ["2-3", *["1"] * 16]
    assert (long["turnCount"], long["toolStateCounts"]["failed"], len(long["evidenceTurnKeys"])) == ("5", "5", 5)
    assert Reports(lore).search(query="deploy", pathLimit=1)["evidencePaths"]["pathsTruncated"]
    none = Reports(lore).search(query="deploy", pathLimit=0)["evidencePaths"]
    assert (none["rawMatchCount"], none["families"], none["insufficientSample"]) == ("0", [], True)


def test_a_long_path_keeps_its_ends(lore):
    for n in range(5):
        log = lore.claude().prompt(f"migrate n{n}")
        for step in range(130):
            log.tool(f"T{step}", {})
        log.answer("done").prompt("thanks")
    lore.sync()
    (family,) = Reports(lore).search(query="migrate")["evidencePaths"]["families"]
    names = [node["providerScopedName"] for node in family["nodes"]]
    assert (names, family["truncated"]) == ([f"claude:T{step}" for step in (*range(96), *range(98, 130))], True)
    assert family["toolStateCounts"]["completed"] == "650"
