"""Sessions on SSH hosts, read from a real OpenSSH server."""

import getpass
import json
import random
import shutil
import subprocess
import sys

import pytest
import zstandard
from harness import SAMPLES, Lore, leaf
from logs import ClaudeLog, CodexLog
from ssh import SSHD, Server, keygen, listening, new_key

from backlore.remote.connection import Connection
from backlore.schemas.errors import HostFailed
from backlore.schemas.sources import HEAD_BYTES, TAIL_BYTES, WINDOW_BYTES

pytestmark = pytest.mark.skipif(not SSHD, reason="there is no sshd; install the OpenSSH server")
# The handshake, the listing and SSH's framing.
OVERHEAD = 20_000


@pytest.fixture
def start_server(tmp_path):
    servers = []

    def start():
        servers.append(Server(tmp_path / f"sshd{len(servers)}", tmp_path / f"far{len(servers)}"))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def host(lore, start_server):
    """`box`, which the scratch home can log in to, added in windows."""
    server = start_server()
    server.introduce(lore.home, "box")
    lore.configure("[remotes.box]\n")
    return server


def fetch(lore, *options, status=0):
    return lore.json("remote", "sync", "--json", *options, status=status)["remotes"][0]


def pad(log, size):
    """Calls whose output compresses to half its size."""
    noise, end = random.Random(log.count), log.path.stat().st_size + size
    while log.path.stat().st_size < end:
        log.call("make", noise.randbytes(4000).hex())
    return log


def long_log(log):
    pad(log.prompt("opening words").answer("first answer").prompt("go on"), 400_000).answer("done")
    pad(log.prompt("middle words"), 200_000).answer("middle answer")
    return log.prompt("closing words").answer("last answer")


def prompts(lore):
    return lore.rows("turn", "problem", leaf("problem", "ne", ""))


def states(lore):
    return lore.rows("session", "sourceState")


def fragment(lore, name="box"):
    return json.loads((lore.places.hub / f"remote/remote-{name}.json").read_text())


def local_twin(lore, home, tmp_path):
    twin = Lore(home, tmp_path / "twin")
    twin.share_secret(lore)
    twin.sync()
    return twin


def figures(lore):
    return {
        "events": lore.rows("event", ["eventKey", "event.kind", "observedAt", "completeness"]),
        "turns": lore.rows("turn", ["turnKey", "problem"]),
        "calls": lore.rows("capability-use", ["useKey", "capability.terminalState"]),
        "tokens": lore.rows("token-usage", ["eventKey", "token.uncachedInput", "token.cachedInput", "token.output"]),
        "sessions": lore.rows("session", ["session.id", "session.title", "project.path", "sourceState"]),
    }


@pytest.mark.parametrize("kind", [CodexLog, ClaudeLog])
def test_windows_show_their_gap_until_the_session_is_opened(lore, host, kind, tmp_path):
    log = long_log(kind(host.home))
    assert fetch(lore)["bytesFetched"] == WINDOW_BYTES
    assert (prompts(lore), states(lore)) == (["opening words", "go on", "closing words"], ["windowed"])
    request = {"resource": "event", "shape": {"kind": "records", "select": ["eventKey"]}, "limit": 1}
    coverage = lore.query(request | {"orderBy": [{"field": "eventKey", "direction": "asc"}]})["coverage"]
    assert coverage["degraded"]
    assert (coverage["matching"]["unloadedRecordCount"], coverage["matching"]["unavailableRecordCount"]) == ("1", "0")
    [listed] = fragment(lore)["sessions"]
    assert (listed["id"], listed["file"], listed["sizeBytes"]) == (log.id, str(log.path), log.path.stat().st_size)
    assert (listed["host"], listed["remote"], listed["prompts"]) == ("box", True, prompts(lore))
    assert listed["sourceRoot"] == (f"{host.home}/.codex/sessions" if kind is CodexLog else None)

    shown = lore.json("show", log.id, "--json", "--max-messages", 1000)
    assert "middle answer" in [message["text"] for message in shown["messages"]]
    assert (shown["host"], shown["fetchMs"] > 0) == ("box", True)
    assert figures(lore) == figures(local_twin(lore, host.home, tmp_path))
    assert fetch(lore)["bytesFetched"] == 0
    assert not list((lore.state / "fetched").iterdir())


def test_100_mb_cost_two_windows_and_then_nothing(lore, host):
    log = pad(CodexLog(host.home).prompt("opening words"), HEAD_BYTES)
    with log.path.open("ab") as file:
        file.truncate(100_000_000)
    pad(log.raw(b"\n"), TAIL_BYTES).prompt("closing words")
    lore.run("remote", "sync")
    assert WINDOW_BYTES < host.sent < WINDOW_BYTES + OVERHEAD
    assert host.connections == 1
    assert prompts(lore) == ["opening words", "closing words"]
    host.sent = 0
    assert "up to date" in lore.run("remote", "sync").stdout
    assert host.sent < OVERHEAD


def test_a_log_that_grows_gives_up_nothing_that_was_held(lore, host, tmp_path):
    whole = ClaudeLog(host.home).prompt("one").answer("ok")
    windowed = pad(ClaudeLog(host.home).prompt("start"), 900_000).prompt("tail")
    fetch(lore)
    for log, words in ((whole, "two"), (windowed, "later tail")):
        pad(log, 400_000).prompt(words)
    fetch(lore)
    assert (sorted(prompts(lore)), sorted(states(lore))) == (
        ["later tail", "one", "start", "tail", "two"],
        ["complete", "windowed"],
    )
    whole.prompt("three")
    assert fetch(lore)["bytesFetched"] < 10_000
    lore.run("restore", whole.id, "--to", tmp_path / "restored")
    assert [file.read_bytes() for file in (tmp_path / "restored").rglob("*.jsonl")] == [whole.path.read_bytes()]
    lore.run("remote", "add", "box", "--full")
    assert fetch(lore)["bytesFetched"] < windowed.path.stat().st_size - HEAD_BYTES + 20_000
    assert figures(lore) == figures(local_twin(lore, host.home, tmp_path))


def test_compressed_logs_are_read_from_whole_frames(lore, host):
    codex = pad(CodexLog(host.home).prompt("opening words"), 4 * WINDOW_BYTES).prompt("closing words")
    codex.path.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(codex.path.read_bytes()))
    codex.path.unlink()
    framed = pad(pad(CodexLog(host.home).prompt("framed start"), 900_000).prompt("framed end"), 9000)
    frames = b"".join(zstandard.compress(line) for line in framed.path.read_bytes().splitlines(keepends=True))
    framed.path.with_suffix(".jsonl.zst").write_bytes(frames)
    framed.path.unlink()
    assert fetch(lore)["warnings"] == []
    assert sorted(prompts(lore)) == ["framed end", "framed start", "opening words"]
    lore.run("show", codex.id)
    assert "closing words" in prompts(lore)


def test_full_samples_have_the_figures_of_a_local_sync(lore, host, tmp_path):
    for folder in (".codex", ".claude", ".dsh"):
        shutil.copytree(SAMPLES / "home" / folder, host.home / folder)
    lore.run("remote", "add", "box", "--full")
    report = fetch(lore, "--strict")
    assert report["sessions"] == len(states(lore)) > 40
    assert figures(lore) == figures(local_twin(lore, host.home, tmp_path))
    assert fetch(lore)["bytesFetched"] == 0


def test_full_fetches_only_an_append_and_keeps_what_is_deleted(lore, host):
    log = long_log(CodexLog(host.home))
    lore.run("remote", "add", "box", "--full")
    assert fetch(lore)["bytesFetched"] == (size := log.path.stat().st_size)
    pad(log.prompt("appended words"), 100_000)
    host.sent = 0
    fetch(lore)
    assert host.sent < log.path.stat().st_size - size + 20_480 + OVERHEAD
    log.path.unlink()
    fetch(lore, status=3)
    lore.run("remote", "remove", "box")
    assert (len(lore.search("middle words")), len(lore.search("appended words")), states(lore)) == (1, 1, ["missing"])


def test_a_session_here_and_there_counts_once_and_the_whole_copy_wins(lore, host):
    here = lore.codex().prompt("opening words").answer("ok")
    shutil.copytree(lore.home / ".codex", host.home / ".codex")
    here.path = host.home / here.path.relative_to(lore.home)
    long_log(here)
    lore.sync()
    assert fetch(lore)["sessions"] == 1
    assert (prompts(lore), states(lore)) == (["opening words"], ["complete"])
    assert lore.json("list", "--json")["total"] == 1


def test_odd_paths_links_and_extra_roots(lore, host):
    odd = host.home / """it's a "b $(c)" 数据"""
    ClaudeLog(odd).prompt("in an odd place")
    (odd / ".claude/projects/loop").symlink_to(odd / ".claude/projects")
    (odd / ".claude/projects/bad\udcff.jsonl").touch()
    lore.configure(f"[remotes.box.roots]\nclaude-code = [{json.dumps(f'~/{odd.name}/.claude')}]\n")
    report = fetch(lore)
    assert (report["sessions"], prompts(lore)) == (1, ["in an odd place"])
    assert [failure["problem"] for failure in report["failures"]] == ["Its name is not UTF-8."]


def test_a_cut_transfer_records_nothing_of_its_file_and_keeps_the_fragment(lore, host):
    log = ClaudeLog(host.home).prompt("before")
    lore.run("remote", "add", "box", "--full")
    fetch(lore)
    written = fragment(lore)
    long_log(log)
    host.cut_at = host.sent + 300_000
    assert "connection was cut" in lore.run("remote", "sync").stderr
    assert (prompts(lore), fragment(lore)) == (["before"], written)
    assert "connection was cut" in lore.run("remote", "list").stdout
    lore.run("remote", "sync", "--strict", status=1)
    host.cut_at = None
    fetch(lore, "--strict")
    assert "middle words" in prompts(lore)


def test_a_silent_or_absent_host_holds_up_nothing(lore, host, start_server):
    CodexLog(host.home).prompt("from the good host")
    silent = start_server()
    silent.introduce(lore.home, "silent", "ServerAliveInterval 1", "ServerAliveCountMax 2")
    long_log(CodexLog(silent.home))
    silent.stall_at = 100_000
    with listening() as mute:
        with (lore.home / ".ssh/config").open("a") as config:
            config.write(f"Host mute\nHostName 127.0.0.1\nPort {mute.getsockname()[1]}\nConnectTimeout 1\n")
        lore.configure("[remotes.silent]\n[remotes.mute]\n[remotes.box]\n")
        running = lore.start("remote", "sync")
        assert silent.stalled.wait(60)
        lore.claude().prompt("from this machine")
        lore.sync()
        errors = running.communicate(timeout=60)[1]
    assert running.returncode == 0
    assert "silent: It has not answered" in errors and "mute: Cannot connect" in errors
    assert sorted(prompts(lore)) == ["from the good host", "from this machine"]


def test_show_falls_back_on_the_windows_when_the_host_is_down(lore, host):
    log = long_log(CodexLog(host.home))
    fetch(lore)
    host.cut_at = 0
    shown = lore.run("show", log.id)
    assert "cannot be fetched from box" in shown.stderr
    assert "Only its start and its end are held" in shown.stdout


def test_show_fetches_what_a_whole_session_has_gained_and_does_not_need_the_host(lore, host):
    log = CodexLog(host.home).prompt("asked")
    fetch(lore)
    log.answer("answered since")
    assert "answered since" in lore.run("show", log.id).stdout
    host.cut_at, host.connections = 0, 0
    assert all("answered since" in lore.run("show", log.id).stdout for _ in range(2))
    assert host.connections == 1


def test_a_session_of_another_tools_fragment_is_listed_and_fetched(lore, host):
    log = CodexLog(host.home / "elsewhere").prompt("listed by another tool").answer("its answer")
    lore.configure("")
    (lore.places.hub / "remote").mkdir(parents=True)
    listed = {"version": 1, "host": "box", "sessions": [{"id": log.id, "file": str(log.path), "title": 7}, "junk"]}
    (lore.places.hub / "remote/remote-box.json").write_text(json.dumps(listed), "utf-8-sig")
    assert lore.json("list", "--json")["total"] == 1
    assert "its answer" in lore.run("show", f"codex:{log.id[:8]}").stdout
    assert lore.json("list", "--json")["total"] == 1


def test_a_purge_and_a_reset_leave_nothing_of_a_fetch(lore, host):
    kept, hidden, purged = (CodexLog(host.home).prompt(words) for words in ("kept", "canary one", "canary two"))
    lore.configure(f"[remotes.box]\n[exclude]\nsessions = ['{hidden.id}']\n")
    with lore.start("watch") as watcher:
        try:
            assert "synced 2 sessions" in next(line for line in watcher.stdout if " box: " in line)
        finally:
            watcher.terminate()
    assert {session["id"] for session in fragment(lore)["sessions"]} == {kept.id, purged.id}

    def files_with(word):
        return {path.name for path in lore.state.rglob("*") if path.is_file() and word in path.read_bytes()}

    def leave_a_copy_of_a_killed_fetch():
        (folder := lore.state / "fetched" / str(watcher.pid)).mkdir()
        shutil.copy(purged.path, folder)

    leave_a_copy_of_a_killed_fetch()
    lore.run("exclude", "add", "session", purged.id)
    assert [session["id"] for session in fragment(lore)["sessions"]] == [kept.id]
    assert not files_with(b"canary")
    leave_a_copy_of_a_killed_fetch()
    (lore.places.hub / "remote/remote-other.json").write_text('{"host": "box2", "sessions": []}')
    lore.run("reset")
    assert not files_with(b"canary") and not files_with(b"kept")
    assert files_with(b"box2") == {"remote-other.json"}
    assert "never synced" in lore.run("remote", "list").stdout


@pytest.mark.parametrize("way", ["jump", "command", "include", "agent"])
def test_the_ways_of_ssh_config(lore, start_server, way, request, tmp_path):
    server = start_server()
    CodexLog(server.home).prompt("reached")
    if way == "jump":
        (gate := start_server()).introduce(lore.home, "gate")
        server.introduce(lore.home, "box", f"ProxyJump gate:{gate.port}")
    elif way == "command":
        (tmp_path / "pipe.py").write_text(
            "import os, socket, sys, threading\ns = socket.create_connection(sys.argv[1:])\n"
            "threading.Thread(target=lambda: [s.sendall(d) for d in iter(lambda: os.read(0, 9999), b'')]).start()\n"
            "[os.write(1, d) for d in iter(lambda: s.recv(4096), b'')]\n"
        )
        server.introduce(lore.home, "box", f"ProxyCommand {sys.executable} {tmp_path}/pipe.py %h %p")
    elif way == "include":
        server.introduce(lore.home, "box", "HostKeyAlias box.example", known=False)
        (lore.home / ".ssh/config").rename(lore.home / ".ssh/hosts")
        (lore.home / ".ssh/config").write_text(f"Include {lore.home}/.ssh/hosts\n")
        (lore.home / ".ssh/known_hosts").write_text(f"*.example {server.host_key}\n")
    else:
        server.introduce(lore.home, "box", "IdentitiesOnly yes", "Compression yes")
        lore.env["SSH_AUTH_SOCK"] = str(tmp_path / "agent")
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", tmp_path / "agent"], stdout=subprocess.PIPE)
        request.addfinalizer(lambda: (agent.kill(), agent.communicate()))
        agent.stdout.readline()
        subprocess.run(["ssh-add", "-q", server.folder / "user"], env=lore.env, check=True)
        keygen("-p", "-P", "", "-N", "a passphrase", "-f", server.folder / "user")
        (server.folder / "user.pub").unlink()
    lore.configure("[remotes.box]\n")
    fetch(lore, "--strict")
    assert prompts(lore) == ["reached"]
    assert way != "jump" or gate.sent > server.sent


def test_a_host_that_is_not_trusted_is_refused_with_the_next_step(lore, host, tmp_path):
    CodexLog(host.home).prompt("never read")
    known_hosts, name = lore.home / ".ssh/known_hosts", f"[127.0.0.1]:{host.port}"
    for lines, words in [
        ("", ["is unknown", "Run `ssh box` once"]),
        (f"{name} {new_key(tmp_path / 'other')}\n", ["has changed", "ssh-keygen -R"]),
        (f"{name} {host.host_key}\n@revoked * {host.host_key}\n", ["is revoked"]),
    ]:
        known_hosts.write_text(lines)
        errors = lore.run("remote", "sync", "--strict", status=1).stderr
        assert all(word in errors for word in words), errors
        assert known_hosts.read_text() == lines
    known_hosts.write_text(f"{name} {host.host_key}\n")
    (host.folder / "authorized").write_text("")
    assert "accepts no key" in lore.run("remote", "sync").stderr
    assert not (lore.places.hub / "remote").exists()


@pytest.fixture
def connect(lore, monkeypatch):
    """Logs in to `box` from this process, which is quicker than a sync."""
    monkeypatch.setenv("HOME", str(lore.home))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return lambda: Connection("box").close()


def test_a_host_certificate_counts_only_if_it_is_valid_and_its_authority_is_known(lore, host, connect, tmp_path):
    authority, known_hosts = new_key(tmp_path / "authority"), lore.home / ".ssh/known_hosts"
    new_key(tmp_path / "stranger")
    host.configure(f"HostCertificate {host.folder}/host-cert.pub")
    known_hosts.write_text(f"@cert-authority 127.0.0.1 {authority}\n")

    def certify(signer, *options):
        keygen("-s", tmp_path / signer, "-I", "box", "-h", *options, host.folder / "host.pub")

    for wrong in [
        ("stranger", "-n", "127.0.0.1"),
        ("authority", "-n", "another.example"),
        ("authority", "-n", "127.0.0.1", "-V", "20200101:20200102"),
    ]:
        certify(*wrong)
        with pytest.raises(HostFailed, match="is unknown"):
            connect()
    certify("authority", "-n", "127.0.0.1")
    connect()
    known_hosts.write_text(f"@cert-authority * {authority}\n@revoked * {authority}\n")
    with pytest.raises(HostFailed, match="is revoked"):
        connect()


def test_a_pkcs8_key_logs_in_by_its_certificate_or_without(lore, start_server, connect, tmp_path):
    server, public = start_server(), new_key(tmp_path / "key", "ecdsa", "-m", "PKCS8")
    server.introduce(lore.home, "box", f"IdentityFile {tmp_path}/key", identity=False)
    new_key(tmp_path / "authority")
    keygen("-s", tmp_path / "authority", "-I", "me", "-n", getpass.getuser(), tmp_path / "key.pub")
    with pytest.raises(HostFailed, match="accepts no key"):
        connect()
    (server.folder / "authorized").write_text(public)
    connect()
    (server.folder / "authorized").write_text("")
    server.configure(f"TrustedUserCAKeys {tmp_path}/authority.pub")
    connect()


def test_add_list_and_remove_keep_the_rest_of_the_config(lore):
    lore.configure("# mine\nworkers = 1\n")
    lore.run("remote", "add", "dev@box.example", "--full")
    lore.run("remote", "add", "other")
    lore.run("remote", "remove", "OTHER")
    [listed] = lore.json("remote", "list", "--json")["remotes"]
    assert listed == {"host": "dev@box.example", "full": True, "syncedAt": None, "error": None}
    assert lore.places.config.read_text().startswith("# mine\nworkers = 1\n")
    for name in ("-oProxyCommand=x", "../up", "local", "box:2222", "two words"):
        assert "cannot be the name" in lore.run("remote", "add", "--", name, status=1).stderr
    assert "is not a remote" in lore.run("remote", "sync", "other", status=1).stderr


def test_a_local_sync_leaves_hosts_and_paramiko_alone(lore, host):
    lore.codex().prompt("here")
    assert "paramiko" not in lore.run("sync", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert host.connections == 0
