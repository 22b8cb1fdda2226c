"""The sync command: what it reports, what it skips, and how it ends."""

import base64
import hashlib
import json
import os
import signal
import stat
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
import zstandard
from harness import leaf

from backlore.engine.store.archive import Archive

NOT_FULL = leaf("completeness", "ne", "full")


def busy_home(lore, sessions=150):
    for n in range(sessions):
        lore.codex().prompt(f"question {n}").call("cat", f"word{n} lorem ipsum\n" * 8000).answer("done")


def wait_for_a_commit(process):
    for line in process.stdout:
        if json.loads(line).get("committed"):
            return psutil.Process(process.pid).children()
    raise AssertionError("the sync ended before it could be disturbed")


def test_progress_lines_never_fall_and_end_equal_to_the_report(samples_copy):
    *events, result = map(json.loads, samples_copy.run("insights", "sync", "--format", "jsonl").stdout.splitlines())
    assert (result["format"], result["mode"]) == ("threadshare-insights-sync@v1", "initialized")
    assert list(dict.fromkeys(event["phase"] for event in events)) == ["discovering", "indexing", "finalizing", "ready"]
    for counter in (
        "planned",
        "committed",
        "unchanged",
        "excluded",
        "missing",
        "failed",
        "bytesProcessed",
        "bytesTotal",
    ):
        values = [int(event[counter]) for event in events]
        assert values == sorted(values)
        assert values[-1] == int(result["report"][counter])


def test_the_store_is_private_and_the_sources_untouched(samples_copy):
    def digests():
        return {
            path: hashlib.sha256(path.read_bytes()).digest() for path in samples_copy.home.rglob("*") if path.is_file()
        }

    before = digests()
    for command in (["sync"], ["search", "cart"], ["reindex"], ["status", "--verify"]):
        samples_copy.run(*command)
    assert digests() == before
    for path in (samples_copy.state, *samples_copy.state.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_an_empty_home_says_where_it_looked(lore):
    assert str(lore.home / ".codex") in lore.run("sync").stdout
    assert "backlore sync" in lore.run("search", "anything", status=1).stderr
    assert lore.refusal("query", "--request", "-", "--format", "json", request="not json") == "TS_INSIGHTS_NOT_INDEXED"


def test_roots_come_from_the_environment_and_the_config(lore, tmp_path):
    lore.codex().prompt("moved")
    lore.claude().prompt("backed up")
    (lore.home / ".codex").rename(tmp_path / "codex")
    (lore.home / ".claude").rename(lore.home / "old laptop")
    lore.configure('[roots]\nClaude-Code = ["~/old laptop"]\n')
    lore.run("sync", env={"CODEX_HOME": str(tmp_path / "codex")})
    assert sorted(lore.rows("turn", "problem")) == ["backed up", "moved"]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("workers = 0", "workers"),
        ("wrokers = 2", "wrokers"),
        ("workers = ", "line 1"),
        ("[roots]\nvim = ['/x']", "vim"),
    ],
)
def test_a_bad_config_names_its_fault(lore, config, cause):
    lore.configure(config + "\n")
    assert cause in lore.run("sync", status=1).stderr


def test_a_bad_line_costs_only_itself(lore):
    log = lore.claude().prompt("before")
    record = b'{"type":"user","uuid":"x","message":{"content":"recovered"}}'
    log.raw(b'{"type":"user","message":{"content":"torn' + record + b"\n[1, 2]\n\r\n" + b"[" * 100_000 + b"\n")
    log.raw(b'{"type":"user","uuid":"y","message":7}\r\n').prompt("after")
    assert "Skipped 3 lines (not valid JSON)" in lore.run("sync").stdout
    assert lore.rows("turn", "problem") == ["before", "recovered", "after"]
    kept = lore.rows("event", "providerPayload", NOT_FULL, payloads="inline")
    assert [payload["inline"][:20] for payload in kept] == ['{"type":"user","mess', "[1, 2]", "[" * 20]


def test_a_log_saved_with_a_bom_and_crlf_reads_the_same(lore):
    log = lore.codex().prompt("hello").call("make", "boom", 2).answer("bye")
    log.path.write_bytes(b"\xef\xbb\xbf" + log.path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    log.path.rename(log.path.with_name("renamed.jsonl"))
    assert lore.sync()["diagnostics"] == []
    assert lore.rows("turn", ["session.id", "problem", "finalAnswer"]) == [(log.id, "hello", "bye")]


def test_the_prompt_beside_a_huge_image_counts_and_a_huge_output_is_searchable_whole(lore):
    image = {"type": "image", "source": {"data": base64.b64encode(os.urandom(6 << 20)).decode()}}
    output = "".join(f'line {n} "引号\\" \U0001f600\n' for n in range(150_000))
    log = lore.claude().prompt([{"type": "text", "text": "what is this"}, image]).call("dump", output)
    log.raw(json.dumps({"type": "user", "uuid": "u", "message": {"content": output}}).encode() + b"\n")
    assert lore.sync()["diagnostics"] == []
    assert [hit["in"] for hit in lore.search("what this")] == ["prompt"]
    assert [hit["in"] for hit in lore.search('149999 "line 75000"')] == ["prompt", "output"]
    digest = hashlib.sha256(output.encode()).hexdigest()
    assert [value["sha256"] for value in lore.rows("capability-use", "tool.output")] == [digest]
    assert lore.rows("event", "message.content", leaf("message.role", "eq", "user"))[1]["sha256"] == digest
    assert len(lore.rows("turn", "problem")[1].encode()) in range(65_530, 65_537)


def test_a_record_too_large_even_without_its_strings_becomes_a_placeholder(lore):
    lore.claude().prompt("before").write({"type": "x", "numbers": [1234567] * 700_000}).prompt("after")
    assert lore.sync()["diagnostics"] == [{"provider": "claude", "code": "oversized-json-record", "count": 1}]
    assert lore.rows("turn", "completeness") == ["unavailable", "full"]


@pytest.mark.parametrize("form", ["plain", "declared", "streamed"])
def test_a_session_over_the_limit_fails_alone(lore, form):
    big, small = lore.codex().prompt("zqxoversized"), lore.codex().prompt("small")
    if form == "plain":
        big.raw(b"\n" * 2_000_000)
    else:
        compressor = zstandard.ZstdCompressor(write_content_size=form == "declared")
        big.path.with_suffix(".jsonl.zst").write_bytes(compressor.compress(big.path.read_bytes() + b"\n" * 5_000_000))
        big.path.unlink()
    lore.configure("max_session_bytes = 1000000\n")
    failure = {
        "provider": "codex",
        "code": "session-index-failed",
        "sessionId": big.id,
        "errorCode": "session-too-large",
    }
    assert lore.sync()["diagnostics"] == [failure]
    assert lore.rows("session", "session.id") == [small.id]
    assert not lore.places.staging.exists()


def test_ctrl_c_keeps_what_was_committed_and_leaves_no_process(lore):
    busy_home(lore)
    process = lore.start("sync", "--format", "jsonl")
    children = wait_for_a_commit(process)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=60)[1]
    assert children
    assert not any(child.is_running() for child in children)
    assert not lore.places.staging.exists()
    kept = len(lore.rows("turn", "finalAnswer", leaf("finalAnswer", "eq", "done")))
    assert kept == len(lore.rows("session", "sessionKey")) > 0
    assert lore.sync()["unchanged"] == kept


def test_a_killed_worker_and_committer_are_replaced(lore):
    busy_home(lore)
    process = lore.start("sync", "--format", "jsonl")
    for child in wait_for_a_commit(process):
        child.kill()
    report = json.loads(process.communicate(timeout=120)[0].splitlines()[-1])["report"]
    assert (report["committed"], report["failed"]) == (150, 0)
    assert len(lore.rows("capability-use", "useKey")) == 150


def test_two_syncs_at_once_take_turns(samples_copy):
    processes = [samples_copy.start("sync", "--format", "json") for _ in range(2)]
    reports = sorted(
        (json.loads(p.communicate(timeout=120)[0])["report"] for p in processes), key=lambda r: r["planned"]
    )
    assert (reports[0]["planned"], reports[0]["unchanged"]) == (0, reports[1]["committed"])


def test_a_second_writer_gives_up_after_ten_seconds(lore):
    import filelock

    lore.state.mkdir()
    with filelock.FileLock(lore.places.writer_lock):
        started = time.monotonic()
        assert lore.refusal("sync") == "TS_INSIGHTS_WRITER_LOCKED"
        assert time.monotonic() - started >= 10


@pytest.mark.parametrize(
    "command", [["search", "cart"], ["fix", "AssertionError"], ["cost"], ["list"], ["sync", "--strict"]]
)
def test_everyday_commands_import_nothing_heavy(samples_copy, command):
    samples_copy.sync()
    # Only the first report of costs loads the price list.
    samples_copy.run(*command)
    program = f"import sys; from backlore.ops.cli.app import run; run({command}); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", program], env=samples_copy.env, capture_output=True, text=True, check=True
    )
    heavy = {"huey", "paramiko", "psutil", "mcp", "rich", "starlette", "genai_prices", "watchfiles", "pydantic"}
    heavy |= {"backlore.schemas.recipes", "backlore.engine.query.registry"}
    assert "apsw" in done.stderr.split()
    assert heavy.isdisjoint(done.stderr.split())


def test_the_newest_sessions_come_first_even_if_their_files_were_copied_at_one_time(lore):
    logs = {day: lore.claude(start=f"2026-03-{day:02}T09:00:00Z").prompt("x" * (100 - day)) for day in (9, 20, 3, 14)}
    for log in logs.values():
        os.utime(log.path, (1_800_000_000, 1_800_000_000))
    lore.sync()
    with closing(Archive(lore.places.archive)) as archive:
        order = [session.native_id for session in sorted(archive.sessions())]
    assert order == [logs[day].id for day in (20, 14, 9, 3)]


def test_answers_say_that_the_store_is_filling_until_a_sync_has_ended(lore):
    busy_home(lore)
    process = lore.start("insights", "sync", "--format", "jsonl")
    wait_for_a_commit(process)
    process.kill()
    process.communicate()
    for command in (["search", "--json", "question"], ["cost"], ["list"]):
        assert "still filling" in lore.run(*command).stderr
    lore.run("backup", lore.home / "backup")
    lore.run("import", lore.home / "backup")
    assert "still filling" in lore.run("list").stderr
    lore.sync()
    assert lore.run("search", "question").stderr == ""


def heavy_workers(folder, afterwards):
    """The variables under which each worker passes the ceiling for several of the guard's samples as it starts."""
    (folder / "sitecustomize.py").write_text(
        "import sys, time\n"
        "if 'worker' in sys.orig_argv:\n"
        f"    held = b'x' * (140 << 20); time.sleep(0.7); {afterwards}\n"
    )
    return {"PYTHONPATH": str(folder)}


def test_a_worker_without_a_session_is_not_killed_for_memory(lore, tmp_path):
    lore.codex().prompt("walrus").answer("ok")
    lore.run("sync", env=heavy_workers(tmp_path, "del held"))
    assert len(lore.search("walrus")) == 1


def test_a_sync_whose_workers_never_fit_names_the_ceiling(lore, tmp_path):
    lore.codex().prompt("walrus").answer("ok")
    slowly = "import backlore.workers.stage as stage; stage.Stager.stage = lambda *_: time.sleep(60)"
    done = lore.run("sync", env=heavy_workers(tmp_path, slowly), status=None)
    assert "the memory ceiling of 128 MiB" in " ".join((done.stdout + done.stderr).split())
    assert "reindex" not in done.stdout + done.stderr


def test_a_batch_that_is_full_of_small_sessions_is_committed_and_the_rest_follow(lore, tmp_path):
    for n in range(400):
        lore.claude().prompt(f"question {n}")
    # However slow the machine, the batch is then full before its time is up.
    (tmp_path / "sitecustomize.py").write_text("import backlore.coordinator.pool as pool; pool._BATCH_SECONDS = 600")
    lore.run("sync", env={"PYTHONPATH": str(tmp_path)})
    assert lore.json("list", "--json")["total"] == 400
