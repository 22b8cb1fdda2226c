"""The board: share, context, digest, and shared.jsonl as others write it."""

import codecs
import json
import subprocess
import sys
import uuid
from collections import Counter

import pytest

from backlore.engine import board
from backlore.engine.library import Library

CLEAN = [
    {"id": "b", "at": "2026-10-30T16:52:49+00:00", "kind": "task", "title": "later", "tags": ["x", "y"]},
    {"id": "a", "at": "2026-10-29T08:00:00+00:00", "kind": "decision", "title": "用 SQLite", "cwd": "/work/shop"},
]
WRITER = """
import sys
from backlore.engine import board
from backlore.schemas.places import Places

largest = {"body": "大" * 20_000, "tags": ["t" * 40] * 12, "refs": ["r" * 400] * 20}
places = Places.from_environment()
sys.stdin.read()
for n in range(500):
    board.append(places, {"agent": sys.argv[1], "title": f"{sys.argv[1]} {n}"} | (largest if n % 25 == 0 else {}))
"""


def save(lore, data):
    lore.places.hub.mkdir(parents=True, exist_ok=True)
    (lore.places.hub / "shared.jsonl").write_bytes(data)


def lines(entries, end="\n"):
    return "".join(json.dumps(entry, ensure_ascii=False) + end for entry in entries).encode()


def saved(lore):
    return (lore.places.hub / "shared.jsonl").read_bytes()


def titles(lore, **filters):
    return [entry.title for entry in Library(lore.places).notes(filters.pop("q", None), **filters).entries]


def test_a_shared_entry_is_one_private_line_with_every_key(lore):
    options = ("--kind", "Decision", "--tags", "db, perf", "--refs", "codex:1,a.py", "--agent", "codex", "--cwd", ".")
    lore.run("share", "--title", "Use WAL", "--body", "Readers go on.", *options, cwd=lore.home, env={"TZ": "CST-8"})
    entry = json.loads(saved(lore))
    assert lore.json("context", "--json")["entries"] == [entry]
    assert uuid.UUID(entry.pop("id")).version == 4
    assert entry.pop("at").endswith("+08:00")
    assert entry == {
        "agent": "codex",
        "kind": "decision",
        "title": "Use WAL",
        "body": "Readers go on.",
        "tags": ["db", "perf"],
        "refs": ["codex:1", "a.py"],
        "cwd": str(lore.home),
    }
    assert (lore.places.hub / "shared.jsonl").stat().st_mode & 0o777 == 0o600
    assert lore.places.hub.stat().st_mode & 0o777 == 0o700


def test_the_body_comes_from_standard_input(lore):
    lore.run("share", stdin="\ufeffFirst line\r\nsecond\r\n")
    lore.run("share", "--title", "Titled", stdin="piped\n")
    first, second = map(json.loads, saved(lore).splitlines())
    assert [first[key] for key in ("title", "body", "agent", "kind", "cwd")] == [
        *("First line", "First line\nsecond", "unknown", "note", None)
    ]
    assert (second["title"], second["body"]) == ("Titled", "piped")


def test_a_pipe_that_stays_silent_does_not_hang_share(lore):
    with lore.start("share", "--title", "Alone", stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0
        assert "--body -" in process.stderr.read()
    assert titles(lore) == ["Alone"]


def test_overlong_fields_are_cut_and_that_is_said(lore):
    fields = {"--title": "t" * 201, "--body": "b" * 20_001, "--agent": "a" * 61}
    fields |= {"--tags": ",".join(["g" * 41] * 13), "--refs": ",".join(["r" * 401] * 21)}
    done = lore.run("share", *(word for pair in fields.items() for word in pair))
    entry = json.loads(saved(lore))
    assert [len(entry[key]) for key in ("title", "body", "agent", "tags", "refs")] == [200, 20_000, 60, 12, 20]
    assert (len(entry["tags"][0]), len(entry["refs"][0])) == (40, 400)
    assert all(f"The {flag[2:]} w" in done.stderr for flag in fields)


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ((), " \n", "a title or a body"),
        (("--kind", "idea"), "text", "'idea' is not a kind"),
        ((), "x" * 2**21, "1 MiB"),
    ],
    ids=["empty", "kind", "huge"],
)
def test_a_bad_entry_is_refused(lore, arguments, stdin, cause):
    assert cause in lore.run("share", *arguments, stdin=stdin, status=1).stderr
    assert not lore.places.hub.exists()


def test_filters_and_counts(lore):
    board.append(lore.places, {"title": "global", "agent": "Codex"})
    board.append(lore.places, {"title": "shop", "cwd": "/Work/Shop/", "kind": "task", "tags": ["Größe"]})
    board.append(lore.places, {"title": "sibling", "cwd": "/work/shop-api", "refs": ["dsh:42"]})
    board.append(lore.places, {"title": "windows", "cwd": "D:\\work\\crm", "body": "连接池"})
    assert titles(lore, cwd="/work/shop/src") == titles(lore, cwd="/work/shop") == ["shop", "global"]
    assert titles(lore, cwd="/work") == ["global"]
    assert titles(lore, cwd="d:/Work/crm/web") == ["windows", "global"]
    assert titles(lore, agent="codex") == titles(lore, q="CODEX") == ["global"]
    assert titles(lore, kind="TASK") == titles(lore, q="task") == titles(lore, q="GRÖSSE") == ["shop"]
    assert (titles(lore, q="dsh:4"), titles(lore, q="连接")) == (["sibling"], ["windows"])
    found = lore.json("context", "--json", "--cwd", "/work/shop", "--limit", 1)
    assert [entry["title"] for entry in found.pop("entries")] == ["shop"]
    counts = {"counts": {"note": 1, "task": 1}, "agents": {"Codex": 1, "unknown": 1}}
    assert found == {"total": 2, "all": 4, "badLines": 0, **counts}
    assert "No entry fits" in lore.run("context", "--q", "nothing", status=3).stdout


def test_the_digest_is_ordered_by_kind_and_shows_six_lines(lore):
    at = "2026-10-30T16:52:49+08:00"
    entries = [{"at": at, "agent": "dsh", "kind": kind, "title": kind.upper()} for kind in board.KINDS]
    entries[0] |= {"tags": ["a", "b"], "body": "\n".join("1234567")}
    save(lore, lines(entries))
    expected = [f"- **decision** DECISION — dsh · {at} _a,b_", *(f"  {n}" for n in "123456")]
    expected += [f"- **{kind}** {kind.upper()} — dsh · {at}" for kind in ("handoff", "task", "note")]
    assert lore.run("digest").stdout.splitlines() == expected
    found = lore.json("digest", "--json", "--limit", 2)
    assert (found["count"], found["markdown"].splitlines(), len(found["entries"])) == (2, expected[-2:], 2)


def test_an_empty_board_puts_nothing_into_a_prompt(lore):
    assert lore.run("digest", status=3).stdout == ""
    assert lore.json("context", "--json", status=3)["entries"] == []


def test_an_entry_cannot_drive_the_terminal(lore):
    evil = "a\x1b]0;title\x07\x1b[2J\x9bz"
    save(lore, lines([dict.fromkeys(("id", "at", "agent", "kind", "title", "body", "tags", "refs", "cwd"), evil)]))
    for command in ("context", "digest"):
        done = lore.run(command)
        assert "az" in done.stdout
        assert not set("\x1b\x07\x9b") & set(done.stdout + done.stderr)


def test_the_file_reads_the_same_however_it_was_saved(lore):
    def read(data):
        save(lore, data)
        return lore.json("context", "--json")

    clean = read(lines(CLEAN))
    assert [entry["id"] for entry in clean["entries"]] == ["b", "a"]
    assert read(b"\r\n".join(codecs.BOM_UTF8 + lines([entry], "\r\n  \r\n") for entry in CLEAN).rstrip()) == clean
    typed = [{key.title(): value for key, value in entry.items()} for entry in CLEAN]
    typed[0] |= {"Kind": " TASK", "Tags": "x, y", "Cwd": ""}
    assert read(lines(typed)) == clean


def test_other_spellings_of_a_time(lore):
    spellings = [
        *("2026-10-30T16:52:49.000Z", "2026-10-30t16:52:49z", "2026-10-30 16:52:49", "2026/10/30 16:52:49"),
        *("2026-10-31T00:52:49.1234567+08:00", "2026年10月30日 16:52:49", "Fri, 30 Oct 2026 16:52:49 GMT"),
        *("30.10.2026 16:52:49", "10/30/2026 4:52:49 PM", 1793379169, 1793379169000, "1793379169"),
    ]
    save(lore, lines({"title": "t", "at": at} for at in spellings))
    found = lore.json("context", "--json")
    assert [entry["at"] for entry in found["entries"]] == ["2026-10-30T16:52:49+00:00"] * len(spellings)
    assert "warnings" not in found


def test_what_is_unclear_is_named_with_its_line(lore):
    gbk = '{"title": "连接池"}\n'.encode("gbk")
    huge = lines([{"title": "x" * 2**21}])
    save(lore, lines([CLEAN[0], {"title": "undated", "at": "03/04/2026"}, [1], {}]) + gbk + huge + lines(CLEAN[1:]))
    found = Library(lore.places).notes()
    assert ([entry.title for entry in found.entries], found.bad_lines) == (["undated", "later", "用 SQLite"], 4)
    causes = ["day or the month first", "not a JSON object", "neither a title", "not UTF-8", "longer than 1 MiB"]
    for number, (cause, warning) in enumerate(zip(causes, found.warnings, strict=True), 2):
        assert warning.startswith(f"Line {number} ")
        assert cause in warning


def test_a_torn_line_swallows_nothing_whoever_writes_next(lore):
    first, second = (lines([entry]) for entry in CLEAN)
    for cut in range(1, len(second) - 1):
        save(lore, second[:cut] + first)
        found = Library(lore.places).notes()
        assert ([entry.id for entry in found.entries], found.bad_lines) == (["b"], 1)
    save(lore, second.rstrip() + first)
    assert titles(lore) == ["later", "用 SQLite"]


def test_half_a_surrogate_pair_from_a_silent_cut_is_read(lore):
    save(lore, b'{"title": "cut \\ud83d"}\n')
    assert titles(lore) == ["cut \ufffd"]


def test_eight_writers_lose_nothing_after_a_torn_line(lore):
    torn = lines(CLEAN)[:40]
    save(lore, torn)
    names = [f"writer{n}" for n in range(8)]
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, n], env=lore.env, stdin=subprocess.PIPE) for n in names]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(170) for writer in writers] == [0] * 8
    first, *rest = saved(lore).splitlines()
    entries = list(map(json.loads, rest))
    assert first == torn
    assert sorted(entry["title"] for entry in entries) == sorted(f"{name} {n}" for name in names for n in range(500))
    assert Counter(len(entry["body"]) for entry in entries) == {0: 3840, 20_000: 160}
    found = lore.json("context", "--json", "--limit", 9999)
    assert (found["all"], found["badLines"], len(found["entries"])) == (4000, 1, 500)
    assert found["agents"] == dict.fromkeys(names, 500)
