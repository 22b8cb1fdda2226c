"""Rebuild, status, exclusion and reset."""

import os
import pty
import shutil

import apsw
import pytest
import zstandard
from canary import CANARY, files_with_canary
from harness import leaf

from backlore.engine.store import layout
from backlore.engine.store.snapshot import open_snapshot

SESSIONS = {
    "resource": "session",
    "shape": {"kind": "records", "select": ["session.id"]},
    "orderBy": [{"field": "observedAt", "direction": "desc"}],
    "limit": 1,
}


def secret_and_plain(lore):
    secret = lore.claude(cwd="/home/dev/secret").prompt(f"the key is {CANARY}").call(f"echo {CANARY}", CANARY, 1)
    plain = lore.codex(cwd="/home/dev/plain").prompt("nothing to hide").answer("fine")
    return secret, plain


def history(lore):
    return lore.query(SESSIONS)["coverage"]["indexedHistory"]


def test_a_session_whose_file_is_gone_survives_reindex_with_the_same_keys(samples_copy):
    lore = samples_copy
    lore.sync()
    for folder in (".codex", ".claude"):
        shutil.rmtree(lore.home / folder)
    assert lore.sync()["missing"] > 30
    before, index = lore.answers(), layout.current_index(lore.places)
    result = lore.insights("reindex")
    assert (result["reindexed"], result["originSecretPreserved"], result["report"]["failed"]) == (True, True, 0)
    assert lore.answers() == before
    assert set(lore.rows("session", "sourceState", leaf("provider", "in", ["codex", "claude"]))) == {"missing"}
    assert not index.exists()


def test_the_old_index_serves_a_reader_across_the_swap_and_its_cursor_goes_stale(lore):
    secret_and_plain(lore)
    lore.sync()
    cursor = lore.query(SESSIONS)["nextCursor"]
    with open_snapshot(lore.places) as snapshot:
        lore.run("reindex")
        assert snapshot.value("SELECT count(*) FROM turns") == 2
    request = SESSIONS | {"format": "threadshare-insights-query-request@v2", "cursor": cursor}
    assert lore.refusal("query", "--request", "-", "--format", "json", request=request) == "TS_INSIGHTS_CURSOR_STALE"


@pytest.mark.parametrize("harm", ["overwritten", "cut", "deleted", "pointer"])
def test_reindex_recovers_a_damaged_index_from_the_archive(lore, harm):
    secret, _ = secret_and_plain(lore)
    lore.sync()
    secret.path.unlink()
    lore.sync()
    before, index = lore.answers(), layout.current_index(lore.places)
    if harm == "deleted":
        index.unlink()
    elif harm == "pointer":
        lore.places.pointer.write_bytes(b"\xff/../x")
    else:
        index.write_bytes(b"junk" * 9000 if harm == "overwritten" else index.read_bytes()[:20_000])
    assert lore.insights("status", "--verify")["state"] == "corrupt"
    assert "Traceback" not in lore.run("search", CANARY, status=1).stderr
    lore.run("reindex")
    assert lore.answers() == before
    assert lore.insights("status", "--verify")["state"] == "ready"


def test_a_damaged_block_is_named_and_then_repaired_from_its_log_or_given_up(lore):
    gone, kept, packed = lore.claude().prompt("gone"), lore.claude().prompt("kept"), lore.codex().prompt("packed")
    packed.path.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(packed.path.read_bytes()))
    packed.path.unlink()
    lore.sync()
    gone.path.unlink()
    db = apsw.Connection(str(lore.places.archive))
    db.execute("UPDATE blocks SET data = CAST(substr(data, 1, 30) || zeroblob(9) || substr(data, 40) AS BLOB)")
    db.close()
    found = lore.run("status", "--verify", status=1).stdout
    assert all(log.id in found for log in (gone, kept, packed))
    lore.run("reindex")
    found = lore.run("status", "--verify", status=1).stdout
    assert [log.id in found for log in (gone, kept, packed)] == [True, False, False]
    lore.run("exclude", "add", "session", gone.id, "--force")
    lore.run("reindex")
    assert sorted(lore.rows("turn", "problem")) == ["kept", "packed"]


def test_an_index_of_another_release_is_refused_until_sync_rebuilds_it(lore):
    secret_and_plain(lore)
    lore.sync()
    before, db = lore.answers(), apsw.Connection(str(layout.current_index(lore.places)))
    db.pragma("user_version", 9999)
    db.close()
    assert lore.refusal("query", "--request", "-", "--format", "json") == "TS_INSIGHTS_QUERY_V2_NOT_READY"
    lore.sync()
    assert lore.answers() == before


def test_an_archive_put_back_from_an_older_copy_is_followed(lore, tmp_path):
    log = lore.claude().prompt("first")
    lore.sync()
    shutil.copy(lore.places.archive, tmp_path / "backup")
    log.prompt("second")
    lore.codex().prompt("third")
    lore.sync()
    shutil.copy(tmp_path / "backup", lore.places.archive)
    lore.sync()
    assert sorted(lore.rows("turn", "problem")) == ["first", "second", "third"]
    assert lore.search("third")


def test_status_goes_through_its_states_and_names_no_path(lore):
    assert lore.insights("status")["state"] == "empty"
    secret, _ = secret_and_plain(lore)
    secret.raw(b"{torn\n")
    lore.sync()
    plain = lore.insights("status")
    assert (plain["state"], plain["diagnostics"]) == ("engine-status-skipped", ["TS_INSIGHTS_ENGINE_STATUS_SKIPPED"])
    assert lore.insights("status", "--verify")["engine"]["integrity"] == {"quickCheck": "ok", "fts": "ok"}
    assert str(lore.state.parent) not in lore.run("insights", "status").stdout
    assert f"{secret.path}, byte" in lore.run("status").stdout
    lore.places.secret.unlink()
    assert lore.insights("status")["recoveryCommand"] == "backlore insights reindex --regenerate-secret"
    assert lore.refusal("sync") == "TS_INSIGHTS_ORIGIN_SECRET_MISSING"


def test_a_new_secret_needs_a_terminal_and_changes_only_keyed_values(lore):
    secret_and_plain(lore)
    lore.sync()
    before = lore.rows("session", ["sessionKey", "projectKey"])
    assert lore.refusal("reindex", "--regenerate-secret") == "TS_TTY_REQUIRED"
    keyboard, terminal = pty.openpty()
    process = lore.start("reindex", "--regenerate-secret", stdin=terminal, stderr=terminal)
    os.write(keyboard, b"regenerate-origin-secret\n")
    process.communicate(timeout=60)
    assert process.returncode == 0
    for old, new in zip(before, lore.rows("session", ["sessionKey", "projectKey"]), strict=True):
        assert (old[0] == new[0], old[1] == new[1]) == (True, False)


@pytest.mark.parametrize("kind", ["provider", "project", "session"])
def test_an_exclusion_erases_every_trace_and_lasts(lore, kind):
    secret, plain = secret_and_plain(lore)
    lore.sync()
    secret.answer(f"noted: {CANARY}")
    lore.sync()
    assert "archive.db" in files_with_canary(lore)
    value = {"provider": "Claude-Code", "project": "/home/dev/./secret/", "session": secret.id.upper()}[kind]
    update = lore.insights("exclude", "add", kind, value)
    assert (update["changed"], update["visibility"]["hidden"]) == (True, 1)
    assert update["reconciliation"]["purge"]["state"] == "purged"
    assert files_with_canary(lore) == []
    secret.prompt(f"again {CANARY}")
    lore.claude(id=secret.id if kind == "session" else None, cwd="/home/dev/secret").prompt(CANARY)
    for command in ("sync", "reindex"):
        assert lore.insights(command)["report"]["excluded"] == 1 + (kind != "session")
        assert files_with_canary(lore) == []
        assert lore.rows("session", "session.id") == [plain.id]
        assert history(lore)["purgedSessionCount"] == "1"
    assert lore.insights("exclude", "add", kind, value)["changed"] is False
    assert lore.insights("exclude", "remove", kind, value)["exclusions"] == {
        "providers": [],
        "projects": [],
        "sessions": [],
    }
    assert lore.search(CANARY)
    assert lore.query(SESSIONS)["coverage"]["degraded"] is False


def test_a_purge_is_pending_while_a_reader_holds_it_off(lore):
    secret, _ = secret_and_plain(lore)
    lore.sync()
    with open_snapshot(lore.places):
        assert lore.refusal("exclude", "add", "session", secret.id) == "TS_INSIGHTS_PURGE_PENDING"
        assert lore.search(CANARY) == []
        assert history(lore)["pendingPurgeSessionCount"] == "1"
        assert lore.insights("status", "--verify")["engine"]["purge"]["state"] == "pending-purge"
    assert lore.insights("sync")["purge"]["state"] == "purged"
    assert files_with_canary(lore) == []


def test_the_only_copy_of_a_session_goes_only_by_force(lore):
    secret, _ = secret_and_plain(lore)
    lore.sync()
    secret.path.unlink()
    for command in (["exclude", "add", "project", "/home/dev/secret"], ["reset"]):
        assert "only copy of 1 session" in lore.run(*command, status=1).stderr
    lore.configure('# mine\n[exclude]\nprojects = ["/home/dev/secret"]\n')
    assert "only copy" in lore.run("sync").stdout
    lore.run("reindex")
    assert lore.search(CANARY)
    lore.run("exclude", "add", "session", f"claude-code:{secret.id[:8]}", "--force")
    assert files_with_canary(lore) == []
    assert lore.places.config.read_text().startswith("# mine\n")


@pytest.mark.parametrize("synced", [False, True])
@pytest.mark.parametrize("loss", ["emptied", "rewritten", "begun anew", "side file"])
def test_the_only_copy_of_a_part_of_a_session_goes_only_by_force(lore, loss, synced):
    secret, _ = secret_and_plain(lore)
    side_file = secret.path.with_suffix("") / "tool-results/long.txt"
    side_file.parent.mkdir(parents=True)
    side_file.write_text("a long output")
    lore.sync()
    if loss == "side file":
        side_file.unlink()
    elif loss == "rewritten":
        secret.path.write_text(secret.path.read_text().replace(CANARY, f"{CANARY[::-1]} and more"))
    else:
        secret.path.write_text("")
        if loss == "begun anew":
            secret.prompt("a new start " * 1000)
    if synced:
        lore.sync()
    for command in (["exclude", "add", "provider", "claude"], ["reset"]):
        assert f"in whole or in part: claude-code:{secret.id}." in lore.run(*command, status=1).stderr
    lore.configure('[exclude]\nproviders = ["claude"]\n')
    assert "only copy" in lore.run("sync").stdout
    assert "archive.db" in files_with_canary(lore)


def test_logs_that_have_grown_or_moved_since_the_last_sync_need_no_force(lore):
    secret, plain = secret_and_plain(lore)
    lore.sync()
    secret.prompt("more")
    moved = lore.home / ".codex/archived_sessions" / f"{plain.path.name}.zst"
    moved.parent.mkdir()
    moved.write_bytes(zstandard.compress(plain.path.read_bytes()))
    plain.path.unlink()
    assert lore.insights("reset")["reset"] is True


@pytest.mark.parametrize("agent", ["", "claude-code:"])
def test_a_session_is_excluded_and_let_in_again_by_a_prefix_of_its_id(lore, agent):
    secret, _ = secret_and_plain(lore)
    lore.sync()
    name = agent + secret.id[:-2].upper()
    assert "Erased 1 session" in lore.run("exclude", "add", "session", name).stdout
    assert "Already excluding" in lore.run("exclude", "add", "session", name).stdout
    assert lore.insights("exclude", "list")["exclusions"]["sessions"] == [secret.id]
    assert "No longer excluding" in lore.run("exclude", "remove", "session", name).stdout
    assert lore.search(CANARY)


def test_a_project_rule_names_the_folders_below_it_that_stay(lore):
    for folder in ("secret", "secret/src", "secret-too"):
        lore.claude(cwd=f"/home/dev/{folder}").prompt("hello")
    lore.sync()
    said = lore.run("exclude", "add", "project", "/home/dev/secret").stdout
    assert "keeps 1 session of folders below it" in said and said.endswith("  /home/dev/secret/src (1)\n")


def test_a_misspelt_agent_in_a_rule_stops_the_sync(lore):
    secret_and_plain(lore)
    lore.configure('[exclude]\nproviders = ["cluade"]\n')
    assert "'cluade' is none of codex, claude" in lore.run("sync", status=1).stderr
    assert files_with_canary(lore) == []


def test_a_rule_written_into_the_config_applies_at_the_next_sync(lore):
    secret_and_plain(lore)
    lore.sync()
    lore.configure('\ufeff[exclude]\r\nprojects = ["/home/dev/secret"]\r\n')
    assert lore.insights("sync")["purge"]["purged"] == "1"
    assert files_with_canary(lore) == []


def test_a_copy_owns_the_history_once_its_original_is_purged(lore):
    original = lore.claude().prompt("shared past").answer("yes")
    copy = lore.claude(start="2026-03-03T00:00:00Z").raw(original.path.read_bytes()).prompt("own future")
    lore.sync()
    assert lore.rows("turn", "problem", leaf("session.id", "eq", copy.id)) == ["own future"]
    lore.run("exclude", "add", "session", original.id)
    assert lore.rows("turn", "problem") == ["shared past", "own future"]
    assert len(lore.rows("token-usage", "eventKey")) == len(lore.search("shared past")) == 1


def test_reset_deletes_only_what_backlore_made(lore):
    assert lore.insights("reset")["reset"] is False
    secret_and_plain(lore)
    lore.configure("workers = 1\n")
    (lore.state / "index-of-mine.db").write_text("mine")
    lore.sync()
    assert lore.insights("reset")["reset"] is True
    assert {file.name for file in lore.state.rglob("*") if file.is_file()} <= {
        "config.toml",
        "index-of-mine.db",
        "writer.lock",
    }
    assert (lore.state / "index-of-mine.db").exists()
    assert lore.insights("sync")["mode"] == "initialized"
