"""The SSH set-ups that users have, against real servers on loopback: through `ssh`, and on a machine without it."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress

import psutil
import pytest
from logs import CodexLog
from ssh import SSHD, Server, keygen, listening, new_key

from backlore.remote import openssh, settings
from backlore.remote.connection import Connection
from backlore.schemas.errors import HostFailed
from backlore.schemas.system import account_home

pytestmark = pytest.mark.skipif(not SSHD, reason="there is no sshd; install the OpenSSH server")
RCLONE = shutil.which("rclone")
USER = getpass.getuser()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def home(lore, monkeypatch):
    monkeypatch.setenv("HOME", str(lore.home))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    (lore.home / ".ssh").mkdir()
    return lore.home


@pytest.fixture
def start_server(tmp_path, stack):
    return lambda name: stack.enter_context(closing(Server(tmp_path / name, tmp_path / f"{name}-home")))


@pytest.fixture
def server(start_server):
    return start_server("box")


@pytest.fixture(params=["ssh", "paramiko"])
def transport(request, monkeypatch):
    if request.param == "paramiko":
        monkeypatch.setattr(shutil, "which", lambda name: None)


@pytest.fixture(params=["moved", "the account's"])
def either_home(request, home, monkeypatch, tmp_path):
    """For the account's home, an `ssh` on the PATH takes the scratch config as the one that it reads by itself."""
    if request.param != "moved":
        (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {home}/.ssh/config "$@"\n')
        (tmp_path / "ssh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setattr(settings, "account_home", lambda: home)
        add(home, "config", f"UserKnownHostsFile {home}/.ssh/known_hosts", "IdentitiesOnly yes")
    return home


def add(home, file, *lines):
    with (home / ".ssh" / file).open("a") as opened:
        opened.write("".join(f"{line}\n" for line in lines))


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def reached(host="box"):
    """The folder in which SFTP starts."""
    with closing(Connection(host)) as connection:
        return connection.sftp.real_paths(["."])[0]


def refusal(host="box"):
    with pytest.raises(HostFailed) as raised:
        reached(host)
    return f"{raised.value.problem} {raised.value.next_step}"


@pytest.mark.parametrize("hops", [1, 2])
def test_each_jump_host_is_passed_once(either_home, server, start_server, hops):
    gates = [start_server(f"gate{number}") for number in range(hops)]
    route = ",".join(f"{USER}@127.0.0.1:{gate.port}" for gate in gates)
    server.introduce(either_home, "box", f"ProxyJump {route}")
    add(either_home, "config", "Host 127.0.0.1", *(f"IdentityFile {gate.folder}/user" for gate in gates))
    add(either_home, "known_hosts", *(f"[127.0.0.1]:{gate.port} {gate.host_key}" for gate in gates))
    assert reached() == str(server.home)
    assert [gate.connections for gate in gates] == [1] * hops


def test_a_jump_host_may_be_a_user_at_an_ipv4_address(either_home, server, start_server):
    start_server("gate").introduce(either_home, "127.0.0.1")
    server.introduce(either_home, "box", f"ProxyJump {USER}@127.0.0.1")
    assert reached() == str(server.home)


def test_an_unknown_jump_host_is_refused_whatever_the_config_says(either_home, server, start_server):
    (gate := start_server("gate")).introduce(either_home, "gate", "StrictHostKeyChecking no", known=False)
    server.introduce(either_home, "box", "ProxyJump gate")
    known = (either_home / ".ssh/known_hosts").read_text()
    assert f"The host key of [127.0.0.1]:{gate.port} is unknown" in refusal()
    assert ((either_home / ".ssh/known_hosts").read_text(), server.connections) == (known, 0)


def test_jump_hosts_in_a_circle_are_refused(home, server):
    server.introduce(home, "box", "ProxyJump gate")
    server.introduce(home, "gate", "ProxyJump box")
    assert "in a circle" in refusal()


@pytest.mark.skipif(not RCLONE, reason="there is no rclone, whose SFTP server is Go's")
def test_a_server_in_go_takes_the_second_key(home, transport, stack, tmp_path):
    """It hangs up on a client that asks for the login service again after a wrong key."""
    host_key, _, right = (new_key(tmp_path / name) for name in ("host", "wrong", "right"))
    (tmp_path / "authorized").write_text(f"{right}\n")
    with listening() as free:
        port = free.getsockname()[1]
    options = [f"--addr=127.0.0.1:{port}", f"--key={tmp_path}/host", f"--authorized-keys={tmp_path}/authorized"]
    rclone = start(stack, RCLONE, "serve", "sftp", home, "--read-only", *options, stderr=subprocess.PIPE)
    assert any(b"listening" in line for line in rclone.stderr)
    keys = [f"IdentityFile {tmp_path}/{name}" for name in ("wrong", "right")]
    add(home, "config", "Host box", "HostName 127.0.0.1", f"Port {port}", *keys)
    add(home, "known_hosts", f"[127.0.0.1]:{port} {host_key}")
    assert reached() == "/"


def test_a_server_that_allows_one_attempt_says_how_to_name_the_key(home, server, tmp_path):
    new_key(tmp_path / "wrong")
    server.configure("MaxAuthTries 1")
    server.introduce(home, "box", f"IdentityFile {tmp_path}/wrong")
    assert all(words in refusal() for words in ("Too many authentication failures", "IdentitiesOnly yes"))


def test_revoked_host_keys_are_refused(home, server, tmp_path):
    server.introduce(home, "box", "RevokedHostKeys ~/.ssh/revoked")
    add(home, "revoked", new_key(tmp_path / "other"))
    assert reached() == str(server.home)
    add(home, "revoked", server.host_key)
    assert "is revoked" in refusal()


def test_a_proxy_command_may_pass_its_socket(home, server, tmp_path):
    (tmp_path / "pass.py").write_text(
        "import socket, sys\nwire = socket.create_connection(sys.argv[1:])\n"
        "socket.send_fds(socket.socket(fileno=1), [b'0'], [wire.fileno()])\n"
    )
    server.introduce(home, "box", f"ProxyCommand {sys.executable} {tmp_path}/pass.py %h %p", "ProxyUseFdpass yes")
    assert reached() == str(server.home)


def test_the_agent_signs_only_with_the_key_that_the_host_accepts(home, server, stack, tmp_path, monkeypatch):
    """Each key needs a confirmation, as one on a security key does."""
    (confirm := tmp_path / "confirm").write_text(f'#!/bin/sh\necho "$1" >> {tmp_path}/asked\n')
    confirm.chmod(0o755)
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))
    asking = os.environ | {"SSH_ASKPASS": str(confirm), "SSH_ASKPASS_REQUIRE": "force", "DISPLAY": "none"}
    start(stack, "ssh-agent", "-D", "-a", tmp_path / "agent", stdout=subprocess.PIPE, env=asking).stdout.readline()
    for name in ("first", "second", "third"):
        public = new_key(tmp_path / name, "ed25519", "-C", name)
        subprocess.run(["ssh-add", "-q", "-c", tmp_path / name], check=True)
    (server.folder / "authorized").write_text(public)
    server.introduce(home, "box", identity=False)
    assert reached() == str(server.home)
    asked = (tmp_path / "asked").read_text().splitlines()
    assert [line for line in asked if line.startswith("Allow")] == ["Allow use of key third?"]


def test_nothing_is_asked_for_a_key_with_a_passphrase(home, server, tmp_path, monkeypatch):
    (ask := tmp_path / "ask").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    ask.chmod(0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(ask))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    keygen("-p", "-P", "", "-N", "a passphrase", "-f", server.folder / "user")
    server.introduce(home, "box", "BatchMode no")
    assert "Permission denied (publickey)" in refusal()
    assert not (tmp_path / "asked").exists()


def test_a_second_factor_is_not_asked_for(home, server, transport):
    server.configure("AuthenticationMethods publickey,password\nPasswordAuthentication yes")
    server.introduce(home, "box")
    assert "never asks for a password" in refusal()


def test_the_config_starts_no_forwarding_and_no_command(either_home, server, tmp_path):
    with listening() as taken:
        server.introduce(
            either_home,
            "box",
            *(f"LocalForward 127.0.0.1:{taken.getsockname()[1]} 127.0.0.1:{server.port}", "ExitOnForwardFailure yes"),
            *("RemoteCommand tmux attach", "RequestTTY force", "SessionType none", "StdinNull yes"),
            *("PermitLocalCommand yes", f"LocalCommand touch {tmp_path}/ran", "ForkAfterAuthentication yes"),
            *("ControlMaster auto", f"ControlPath {tmp_path}/shared", "ControlPersist 1", 'SetEnv A="b c"'),
        )
        assert reached() == str(server.home)
    assert not (tmp_path / "ran").exists() and not (tmp_path / "shared").exists()


@pytest.mark.parametrize("named", [None, "~/.ssh/work", "%d/.ssh/work"])
def test_keys_and_known_hosts_are_those_under_home(home, server, named, monkeypatch):
    server.introduce(home, "box", *([f"IdentityFile {named}"] if named else []), identity=False)
    shutil.copy(server.folder / "user", home / ".ssh" / ("work" if named else "id_ed25519"))
    monkeypatch.setenv("HOME", str(home.rename(home.with_name("a b"))))
    ssh, *options = settings.Settings("box").command()
    used = subprocess.run([ssh, "-G", *options], capture_output=True, text=True, check=True).stdout
    assert "~/" not in used and "%d" not in used and f"{account_home()}/.ssh" not in used
    assert reached() == str(server.home)


def test_errors_quote_ssh(home, server):
    server.introduce(home, "box", "ProxyCommand sh -c 'echo the VPN is down >&2'")
    assert "Cannot connect: the VPN is down." in refusal()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        add(home, "config", "Host deaf", "HostName 127.0.0.1", f"Port {deaf.getsockname()[1]}")
        assert "Connection refused" in refusal("deaf")
    add(home, "config", "Nonsense yes")
    assert "Bad configuration option: nonsense" in refusal()


def test_a_login_that_hangs_is_ended_with_its_proxy_command(home, server, tmp_path, monkeypatch):
    monkeypatch.setattr(openssh, "LOGIN_SECONDS", 0)
    proxy = f"sh -c 'echo $$ > {tmp_path}/pid; echo SSH-2.0-slow; exec sleep 60'"
    server.introduce(home, "box", f"ProxyCommand {proxy}", "ConnectTimeout 1")
    started = time.monotonic()
    assert "No answer within 1 s" in refusal()
    assert time.monotonic() - started < 10
    with suppress(psutil.NoSuchProcess):
        proxy = psutil.Process(int((tmp_path / "pid").read_text()))
        while proxy.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() - started < 20


def test_a_machine_without_ssh_fetches(lore, home, server):
    CodexLog(server.home).prompt("reached without ssh")
    server.introduce(home, "box")
    lore.configure("[remotes.box]\n")
    lore.run("remote", "sync", "--strict", env={"PATH": str(home)})
    assert len(lore.search("reached without")) == 1


@pytest.mark.parametrize("transport", ["paramiko"], indirect=True)
def test_a_machine_without_ssh_refuses_what_it_cannot_check(home, server, transport, tmp_path):
    server.introduce(home, "box", known=False)
    known_hosts, line = home / ".ssh/known_hosts", f"[127.0.0.1]:{server.port} {server.host_key}"
    for lines, words in [
        ("", f"add the line `{line}`"),
        (f"[127.0.0.1]:{server.port} {new_key(tmp_path / 'other')}\n", "has changed"),
        (f"{line}\n@revoked * {server.host_key}\n", "is revoked"),
    ]:
        known_hosts.write_text(lines)
        assert words in refusal()
        assert known_hosts.read_text() == lines
    known_hosts.write_text(f"@cert-authority * {server.host_key}\nnot a key\n{line}\n")
    assert reached() == str(server.home)
    (server.folder / "authorized").write_text("")
    assert "accepts no key" in refusal()
    with listening() as mute:
        add(home, "config", "Host mute", "HostName 127.0.0.1", f"Port {mute.getsockname()[1]}", "ConnectTimeout 1")
        assert "no answer within 1 s" in refusal("mute")
    add(home, "config", "Host box", "ProxyJump gate")
    assert "Its ProxyJump needs `ssh`" in refusal()
