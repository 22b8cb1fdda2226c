"""`backlore search`, `list` and `show`."""

import json
import os
import pty
import random

import pytest
from harness import SAMPLES, Lore, truth

from backlore.engine.library import Library
from backlore.workers.providers import PROVIDERS


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    lore = Lore(folder / "home", folder / "state")
    old = lore.codex(id="aaaa1111-old", cwd="/home/dev/shop", start="2026-01-10T10:00:00Z")
    old.prompt("why does the connection pool time out").call("git commit --no-verify", "pool exhausted: max=5", 1)
    old.edit("src/pool.py", "size = 5", "size = 50").answer('The OrderService leaks; see the 7" tablet ?! 连接池超时')
    new = lore.claude(id="aaaa2222-new", cwd="/home/dev/shop/web", start="2026-02-10T10:00:00Z")
    new.prompt("pool the \x1b[31mconnection\x1b]0;title\x07 \u202eobjects, 连接，池").respond(
        {"type": "thinking", "thinking": "pool sizes"}
    )
    lore.claude(id="bbbb-other", cwd="/home/dev/shopping", start="2026-03-10T10:00:00Z").prompt("swimming pool")
    lore.sync()
    return lore


def found(lore, text, **filters):
    with Library(lore.places) as library:
        return [hit for hit in library.search(text, limit=50, **filters) if hit.match == "exact"]


def where(hits):
    return sorted((hit["session"].partition(":")[2][:5], hit["in"]) for hit in hits)


def on_terminal(lore, *arguments):
    screen, terminal = pty.openpty()
    process = lore.start(*arguments, stdout=terminal, stderr=terminal, env=lore.env | {"PAGER": "", "COLUMNS": "100"})
    os.close(terminal)
    shown = b""
    try:
        while chunk := os.read(screen, 65536):
            shown += chunk
    except OSError:
        pass
    process.wait(60)
    return shown.decode()


def test_every_needle_of_the_samples_is_found_in_its_own_session(samples):
    sampled = [provider for provider in PROVIDERS if (SAMPLES / f"truth-{provider}.json").exists()]
    for session in (session for provider in sampled for session in truth(provider)):
        for needle in session["needles"]:
            assert any(hit.session.name.endswith(session["id"]) for hit in found(samples, needle["text"])), needle


def test_copied_history_gives_no_second_hit(samples):
    assert [hit.session.name for hit in found(samples, "saffron ceiling")] == [
        "claude-code:97d27213-2c1f-4665-8c4f-02acf1d7799e"
    ]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("POOL why", 1),
        ("why exhausted", 0),
        ('"connection pool"', 1),
        ('"pool connection"', 0),
        ('"Service leaks"', 1),
        ('"vice leaks"', 0),
        ("max=5", 1),
        ("max:5", 0),
        ("--no-verify", 1),
        ('7" tablet', 1),
        ("service", 1),
        ("orderservice", 1),
        ("连接池", 1),
        ("池", 2),
        ("?!", 1),
        ("pool -why -swimming -objects", 3),
        ('pool -"connection pool" -src/pool.py -max=5', 3),
        ("pool NOT swimming", 0),
        ("swim*", 0),
    ],
)
def test_words_phrases_and_exclusions(shop, text, count):
    assert len(found(shop, text)) == count


def test_no_input_is_a_syntax_error(shop):
    rng = random.Random(0)
    pieces = [*"\"'()*:^-+{}[]\\ \0§池", "AND", "OR", "NEAR", "pool", "\udcff", "İ", "ß", "\u0301"]
    for _ in range(300):
        assert len(found(shop, "x" + "".join(rng.choices(pieces, k=rng.randint(1, 8))))) <= 50


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--agent", "Claude", "--in", "prompt"], [("aaaa2", "prompt"), ("bbbb-", "prompt")]),
        (["--project", "/home/dev/shop", "--in", "prompt"], [("aaaa1", "prompt"), ("aaaa2", "prompt")]),
        (["--project", "shopping"], [("bbbb-", "prompt")]),
        (["--session", "aaaa2"], [("aaaa2", "prompt"), ("aaaa2", "thinking")]),
        (["--since", "2026/2/1", "--until", "2026-02-10", "--in", "thinking,error"], [("aaaa2", "thinking")]),
        (["--tool", "EXEC_COMMAND"], [("aaaa1", "error")]),
        (["--file", "pool.py"], [("aaaa1", "input")]),
        (["--file", "/home/dev/shop/src/pool.py"], [("aaaa1", "input")]),
        (["--host", "elsewhere"], []),
    ],
)
def test_filters(shop, options, expected):
    assert where(shop.search("pool", *options)) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--since", "03/04/2026"], "is not a time"),
        (["--agent", "vim"], "not an agent"),
        (["--in", "x"], "--in takes"),
        (["--session", "aaaa"], "several"),
    ],
)
def test_a_bad_filter_names_its_fault(shop, options, cause):
    assert cause in shop.run("search", "pool", *options, status=1).stderr


def test_prose_ranks_first_and_one_session_does_not_fill_the_page(lore):
    lore.claude(id="quiet", start="2026-01-01T00:00:00Z").prompt("x").call("cat", "needle needle needle")
    noisy = lore.claude(id="noisy")
    for _ in range(600):
        noisy.prompt("a needle")
    lore.sync()
    page = lore.json("search", "--json", "--limit", "10", "needle")
    assert [hit["session"][12:] for hit in page["hits"]] == ["noisy"] * 9 + ["quiet"]
    assert page["more"] is True
    assert page["hits"][0]["position"] == 599
    assert lore.json("search", "--json", "--limit", "601", "needle")["more"] is False


def test_an_empty_result_says_what_was_searched_and_how_fresh_it_is(shop):
    text = shop.run("search", "zebra", "--agent", "codex", status=3).stdout
    assert "of 1 session (agent codex)" in text
    assert "last synced" in text
    assert shop.json("search", "--json", "zebra", status=3) == {"hits": [], "more": False}


def test_a_hit_opens_with_show(shop):
    [hit] = shop.search("sizes", "--exact")
    assert list(hit) == [
        "session",
        "eventKey",
        "position",
        "at",
        "project",
        "title",
        "in",
        "tool",
        "snippet",
        "match",
        "missing",
    ]
    assert "pool sizes" in shop.run("show", hit["session"], "--around", hit["position"]).stdout
    transcript = shop.json("show", "--id", "aaaa1", "--json", "--max-messages", "3")
    kinds = [(message["role"], message["kind"], message["name"]) for message in transcript["messages"]]
    assert kinds == [
        ("user", "message", None),
        ("assistant", "tool_call", "exec_command"),
        ("tool", "tool_output", "exec_command"),
    ]
    assert (transcript["truncated"], transcript["userPromptCount"], transcript["stale"]) == (True, 1, False)
    assert "session not found" in shop.run("show", "cccc", status=3).stderr


def test_list_filters_and_is_the_default_command(shop):
    assert shop.run().stdout == shop.run("list").stdout
    listed = shop.json("list", "--json", "--q", "SWIMMING")
    assert (listed["total"], listed["sessions"][0]["title"]) == (1, "swimming pool")
    assert [session["id"][:5] for session in shop.json("--json", "--limit", "2")["sessions"]] == ["bbbb-", "aaaa2"]
    assert shop.json("list", "--json", "--remote", status=3) == {"total": 0, "sessions": []}


@pytest.mark.parametrize(
    "command", [["search", "objects"], ["list"], ["show", "aaaa2"], ["search", "objects", "--json"]]
)
def test_control_characters_of_a_log_never_reach_the_terminal(shop, command):
    shown = on_terminal(shop, *command)
    assert "objects" in shown
    assert not any(unsafe in shown for unsafe in ("\x1b[31m", "\x1b]", "\x07", "\u202e"))
    if "--json" in command:
        assert json.loads(shown)["hits"]
    else:
        assert "\x1b[" in shown
        assert "\x1b" not in shop.run(*command).stdout


@pytest.mark.parametrize("beside", ["→", "→ ⚠️ é", "".join(map(chr, range(0x4E00, 0x4E40)))], ids=len)
def test_a_word_is_found_in_its_usual_spelling_whatever_stands_beside_it(lore, beside):
    spellings = {"cafe\u0301": "café", "Straße": "strasse", "ﬁxed": "fixed", "ｶﾞｲﾄﾞ": "ガイド", "12→plain…": "plain"}
    for written in spellings:
        lore.claude().prompt(f"{written} {beside}")
    lore.sync()
    assert [len(lore.search(typed)) for typed in spellings.values()] == [1] * len(spellings)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Two old sessions, behind more matches of their common words than a search lists."""
    folder = tmp_path_factory.mktemp("crowded")
    lore = Lore(folder / "home", folder / "state")
    old = lore.claude(id="old", start="2025-01-10T10:00:00Z").prompt("go").edit("/shop/rare.py", "ledger", "ledgers")
    old.edit("/shop/busy.py", "ledger quokka", "").call("make", "books/audit.py: ledger closed, it is broken")
    lore.claude(id="wide", start="2025-01-11T10:00:00Z").prompt("go").call("cat", "… ＿＿ledger＿＿")
    new = lore.claude(id="new", start="2026-01-10T10:00:00Z").prompt("go")
    for n in range(4200):
        new.call(f"ledger broken {n}", "ledger closed → broken")
    for n in range(400):
        new.edit("/shop/busy.py", f"ledger {n}", "")
    lore.sync()
    return lore


def test_a_common_word_is_found_in_a_file_s_texts_whatever_their_number_and_age(crowded):
    with Library(crowded.places) as library:
        assert [hit.session.native_id for hit in library.search("ledger", file="rare.py")] == ["old"]
        assert len({hit.event.id for hit in library.search("ledger", file="busy.py", limit=500)}) == 401
        best = library.search("ledgers quokka", file="busy.py")[0]
        assert (best.session.native_id, best.missing) == ("old", [])


def test_an_old_error_is_found_by_its_file_s_name_among_newer_ones(crowded):
    with Library(crowded.places) as library:
        best = library.search("/srv/audit.py:12: broken ledger closed")[0]
        assert (best.session.native_id, best.match, best.missing) == ("old", "close", [])


def test_the_one_literal_occurrence_is_found_also_in_wide_characters(crowded):
    assert [hit.session.native_id for hit in found(crowded, "__ledger__")] == ["wide"]


@pytest.mark.parametrize(
    ("typed", "found"),
    [("__init__", 2), ('"git push --force"', 1), ("--force", 3), ("--FORCE-with", 1), ("a--b", 1), ("--init", 0)],
)
def test_a_word_behind_signs_is_told_from_the_bare_word(lore, typed, found):
    texts = ["def __init__(self)", "pkg/__INIT__.py", "git init, then force it", "git push --force", "→ ---forceAll"]
    for text in (*texts, "use --force-with-lease", "a--b"):
        lore.claude().prompt("go").call("cat", text)
    lore.sync()
    assert len(lore.search(typed)) == found
