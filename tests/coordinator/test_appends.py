"""Any series of syncs equals one fresh import."""

import os
import random
import shutil
from itertools import pairwise

import pytest
import zstandard
from harness import ROOT, SAMPLES, Lore, leaf
from seeds import rounds

HOMES = [SAMPLES / "home", *sorted((ROOT / "tests/cases").glob("c*/home"))]
APPENDED = (".codex", ".claude", ".dsh")


def fresh_twin(lore, tmp_path):
    twin = Lore(lore.home, tmp_path / "fresh")
    twin.share_secret(lore)
    twin.sync()
    return twin


def assert_same(answers, expected):
    for name in expected:
        assert answers[name] == expected[name], name


def grow_by_random_pieces(lore, homes, folders, seed):
    rng, rounds = random.Random(seed), 7
    steps = [[] for _ in range(rounds)]
    for home in homes:
        for file in sorted(path for agent in folders for path in (home / agent).rglob("*") if path.is_file()):
            if file.suffix in (".db", ".vscdb"):
                continue
            data = file.read_bytes()
            line_ends = [n + shift for n in range(len(data)) if data[n] == 10 for shift in (0, 1)]
            cuts = [
                rng.choice(line_ends) if line_ends and rng.random() < 0.3 else rng.randint(0, len(data))
                for _ in range(3)
            ]
            edges = [0, *sorted(cuts), len(data)]
            for step, start, end in zip(sorted(rng.sample(range(rounds), 4)), edges, edges[1:], strict=False):
                steps[step].append((lore.home / file.relative_to(home), data[start:end]))
    for pieces in steps:
        for path, piece in pieces:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(piece)
        assert lore.sync()["failed"] == 0


@pytest.mark.parametrize("seed", rounds(1))
def test_the_further_agents_logs_cut_at_random_bytes_equal_one_fresh_sync(lore, tmp_path, seed):
    shutil.copytree(SAMPLES / "more/home/.local", lore.home / ".local")
    grow_by_random_pieces(lore, [SAMPLES / "more/home"], ["."], seed)
    twin = fresh_twin(lore, tmp_path)
    assert_same(lore.answers(), twin.answers())
    assert lore.json("list", "--json", "--limit", "500") == twin.json("list", "--json", "--limit", "500")


@pytest.mark.parametrize("seed", rounds(1))
def test_logs_cut_at_random_bytes_and_synced_in_any_order_equal_one_fresh_sync(lore, tmp_path, seed):
    grow_by_random_pieces(lore, HOMES, APPENDED, seed)
    twin = fresh_twin(lore, tmp_path)
    assert_same(lore.answers(), twin.answers())
    for text in ("AssertionError", "分页", "tax module", "slowest tile", "warehouse=north"):
        assert lore.search(text, "--limit", "200") == twin.search(text, "--limit", "200") != []
    assert lore.json("list", "--json", "--limit", "500") == twin.json("list", "--json", "--limit", "500")


def test_a_half_written_line_waits_for_its_end(lore):
    log = lore.codex().prompt("first")
    whole = len(log.path.read_bytes())
    data = log.item("message", role="assistant", content=[{"text": "修复连接池超时"}]).path.read_bytes()
    log.path.write_bytes(data[: whole + 150])
    assert lore.sync()["diagnostics"] == []
    assert (lore.search("连接池"), lore.rows("session", "sourceState")) == ([], ["partial"])
    log.raw(data[whole + 150 :])
    lore.sync()
    assert [hit["session"] for hit in lore.search("连接池")] == [f"codex:{log.id}"]


def test_an_append_reads_only_what_was_appended_and_keeps_old_keys(lore):
    log = lore.claude()
    for n in range(200):
        log.prompt(f"question {n}").call("ls", "x " * 500).answer("done")
    lore.sync()
    before, size = lore.rows("event", ["eventKey", "revision"]), log.path.stat().st_size
    log.prompt("one more")
    assert int(lore.sync()["bytesProcessed"]) == log.path.stat().st_size - size
    assert lore.rows("event", ["eventKey", "revision"])[:-1] == before


def test_a_sync_with_nothing_to_do_leaves_the_snapshot(lore):
    lore.codex().prompt("hello")
    lore.sync()
    seq = lore.insights("status", "--verify")["engine"]["snapshotSeq"]
    report = lore.sync()
    assert (report["planned"], report["unchanged"]) == (0, 1)
    assert lore.insights("status", "--verify")["engine"]["snapshotSeq"] == seq


def test_a_late_result_and_a_larger_usage_change_old_rows(lore):
    log = lore.claude().prompt("go")
    log.respond({"type": "tool_use", "id": "slow", "name": "Bash", "input": {"command": "make"}}, id="m", output=3)
    lore.sync()
    assert lore.rows("capability-use", "capability.terminalState") == ["unknown"]
    log.respond({"type": "text", "text": "waiting"}, id="m", output=90).wait(days=2).prompt("meanwhile")
    log.prompt([{"type": "tool_result", "tool_use_id": "slow", "content": "Exit code 2\nboom", "is_error": True}])
    lore.sync()
    assert lore.rows("capability-use", "capability.terminalState") == ["failed"]
    assert lore.rows("token-usage", "token.output") == ["90"]
    assert lore.rows("error-occurrence", ["error.exitCode", "attempt.status"]) == [("2", "never-succeeded")]


@pytest.mark.parametrize("change", ["same size and time", "longer", "middle"])
def test_a_rewritten_log_replaces_its_facts(lore, tmp_path, change):
    log = lore.claude().prompt("alpha").call("ls", "x " * 9000).prompt("bravo").call("ls", "y " * 9000)
    lore.sync()
    data, status = log.path.read_bytes(), log.path.stat()
    rewritten = {
        "same size and time": data.replace(b"bravo", b"delta"),
        "longer": data.replace(b"bravo", b"a much longer prompt"),
        "middle": data.replace(b"bravo", b"echo!") + b"\n",
    }[change]
    log.path.write_bytes(rewritten)
    os.utime(log.path, ns=(status.st_atime_ns, status.st_mtime_ns))
    lore.sync()
    assert lore.search("bravo") == []
    assert_same(lore.answers(), fresh_twin(lore, tmp_path).answers())


def test_a_rollout_that_is_archived_and_then_compressed_keeps_its_keys_and_is_not_stored_again(lore):
    log = lore.codex().prompt("hello").call("cat", os.urandom(200_000).hex()).answer("bye")
    lore.sync()
    before, size = lore.answers(), lore.places.archive.stat().st_size
    archived = lore.home / ".codex/archived_sessions" / log.path.name
    archived.parent.mkdir()
    shutil.move(log.path, archived)
    lore.sync()
    archived.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(archived.read_bytes()))
    archived.unlink()
    lore.sync()
    assert lore.answers() == before
    assert lore.places.archive.stat().st_size < size + 50_000


def test_a_deleted_log_stays_and_may_come_back(lore):
    log = lore.claude().prompt("keep me")
    lore.sync()
    data = log.path.read_bytes()
    log.path.unlink()
    assert "gone; the store keeps" in lore.run("sync").stdout
    assert lore.rows("turn", ["problem", "sourceState"]) == [("keep me", "missing")]
    assert lore.search("keep")
    log.raw(data).prompt("again")
    lore.sync()
    assert lore.rows("turn", "problem", leaf("sourceState", "eq", "complete")) == ["keep me", "again"]


def test_ids_seen_long_ago_still_count_once(lore):
    log = lore.claude().prompt("start")
    first = log.respond({"type": "text", "text": "early"}, id="early").path.read_bytes().splitlines(keepends=True)[-1]
    rows = (b'{"type":"progress","uuid":"row-%d"}\n' % n for n in range(45_000))
    log.raw(b"".join(rows) + first).respond({"type": "text", "text": "again"}, id="early", output=77)
    lore.sync()
    log.raw(first)
    lore.sync()
    assert lore.rows("token-usage", "token.output") == ["77"]
    assert len(lore.search("early")) == 1


def test_a_log_of_many_blocks_that_grows_in_pieces_equals_one_fresh_sync(lore, tmp_path):
    log, noise = lore.claude(), random.Random(0)
    for n in range(90):
        log.prompt(f"step{n}x").call("make", "ok\n" * noise.randrange(20_000))
    data = log.path.read_bytes()
    log.path.write_bytes(b"")
    for start, end in pairwise([0, *sorted(noise.sample(range(len(data)), 5)), len(data)]):
        log.raw(data[start:end])
        lore.sync()
    assert len(data) > 3 << 20
    assert_same(lore.answers(), fresh_twin(lore, tmp_path).answers())
    lore.run("restore", log.id, "--to", tmp_path / "out")
    assert [file.read_bytes() for file in (tmp_path / "out").rglob("*.jsonl")] == [data]
