"""The commands, MCP, the server, the watcher and hooks, through backlore.exe."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from sftp_server import serving
from windows_harness import WindowsLore, eventually, family, kill

from backlore.ops.cli import terminal


def finds(quick, word):
    return quick.run("search", "--json", "--exact", word, status=None).returncode == 0


def test_output_is_utf8_with_plain_line_ends(lore, quick):
    lore.codex().prompt("修复连接池 🐘").answer("ok")
    assert "1 session" in lore.run("sync").stdout
    output = subprocess.run([*lore.command, "search", "连接池"], env=lore.env, input=b"", capture_output=True).stdout
    assert "修复连接池 🐘" in output.decode() and b"\r" not in output
    lore.run("share", "--title", "标题", stdin="正文\r\n")
    assert json.loads(lore.places.board.read_bytes())["body"] == "正文"


def test_the_read_commands_answer(samples, tmp_path):
    name = samples.json("list", "--json")["sessions"][0]["session"]
    for command in ("list", "status", "cost", "quota", "recap", "stats", "doctor", "setup"):
        assert samples.run(command).stdout
    for command in ("show", "handoff"):
        assert samples.run(command, name).stdout
    samples.run("export", name, "--output", tmp_path / "a.md")
    assert (tmp_path / "a.md").read_text("utf-8").startswith("#")


def test_mcp_searches(lore, quick):
    lore.codex().prompt("修复连接池").answer("ok")
    quick.sync()
    lore.configure("[agents]\nsync = false\n")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "search", "arguments": {"text": "连接池"}}},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)
    replies = [json.loads(line) for line in lore.run("mcp", stdin=lines).stdout.splitlines()]
    assert "修复连接池" in replies[1]["result"]["content"][0]["text"]


def test_serve_lets_its_user_in_and_its_watcher_ends_with_it(lore, quick):
    lore.codex().prompt("walrus").answer("ok")
    with lore.running("serve", "--port", "0") as server:
        address, fetch = server.stdout.readline().split()[-1].partition("?")[0], build_opener(ProxyHandler({})).open
        eventually(lambda: finds(quick, "walrus"))
        assert b"<html" in fetch(address).read()
        assert "already keeps this store current" in lore.run("watch", status=1).stderr
        [watcher] = [one for one in family(server) if "--parent" in one.cmdline()]
        kill(watcher.parent())
        assert psutil.wait_procs([watcher], 20)[1] == []


def test_watch_follows_logs_and_stops_with_its_parent(lore, quick):
    log = lore.claude().prompt("first").answer("ok")
    with (
        lore.running("hook", stdin=subprocess.PIPE) as parent,
        lore.running("watch", "--parent", parent.pid) as watcher,
    ):
        eventually(lambda: finds(quick, "first"))
        log.prompt("second").answer("ok")
        eventually(lambda: finds(quick, "second"), 20)
        lore.claude(cwd="C:\\work\\new").prompt("third").answer("ok")
        eventually(lambda: finds(quick, "third"), 20)
        parent.stdin.close()
        assert watcher.wait(20) == 0
        assert watcher.stdout.read().endswith("Stopped.\n")


def test_the_registered_hook_syncs_its_own_store(lore, quick):
    error = "ModuleNotFoundError: No module named 'tusks'"
    log = lore.claude().prompt("walrus").call("pytest", error, 1)
    log.call("pip install tusks", "Successfully installed tusks").call("pytest", "1 passed").answer("ok")
    lore.run("setup", "--apply", "claude-code")
    [hooks] = lore.home.rglob("hooks.json")
    line = json.loads(hooks.read_bytes())["hooks"]["Stop"][0]["hooks"][0]["command"]
    env = {name: value for name, value in lore.env.items() if name != "BACKLORE_HOME"}

    def hook(**event):
        return subprocess.run(line, shell=True, env=env, input=json.dumps(event).encode(), capture_output=True).stdout

    assert hook(hook_event_name="Stop", transcript_path=str(log.path)) == b""
    eventually((lore.places.hooks / "whole-sync").exists)
    failure = {"tool_input": {"command": "pytest"}, "error": f"Exit code 1\n{error}"}
    assert b"install tusks" in hook(
        hook_event_name="PostToolUseFailure", session_id="new", cwd="/home/dev/shop", **failure
    )


def test_restore_puts_a_log_back_to_the_byte(lore, quick, tmp_path):
    log = lore.claude(cwd="C:\\work\\shop").prompt("walrus").answer("ok")
    content = log.path.read_bytes()
    quick.sync()
    shutil.rmtree(lore.home / ".claude")
    quick.sync()
    quick.run("restore", log.id)
    quick.run("restore", log.id, "--to", tmp_path / "to")
    quick.run("restore", "--all", "--to", tmp_path / "all")
    copies = [log.path, tmp_path / "to/projects/C--work-shop" / log.path.name]
    copies.append(tmp_path / "all" / log.path.relative_to(lore.home))
    assert [copy.read_bytes() for copy in copies] == [content] * 3


def test_blame_and_filters_take_windows_paths(lore, quick):
    (file := lore.home / "shop/src/cart.py").parent.mkdir(parents=True)
    file.write_bytes(b"total = sum(prices) * quantity\r\n")
    log = lore.claude(cwd=str(project := lore.home / "shop")).prompt("walrus")
    log.edit(str(file), "total = 0", "total = sum(prices) * quantity").answer("ok")
    quick.sync()
    for typed in ("src\\cart.py:1", f"{file}:1"):
        assert log.id in quick.run("blame", "--json", typed, cwd=project).stdout
    for typed in (".\\src\\cart.py", "src\\cart.py", file):
        assert log.id in quick.run("search", "--json", "--file", typed, "prices", cwd=project).stdout
    assert log.id in quick.run("list", "--json", "--project", ".", cwd=project).stdout
    quick.run("exclude", "add", "project", ".", cwd=project)
    assert not finds(quick, "walrus")


@pytest.fixture
def resumable(lore, quick, tmp_path):
    """A session in an awkward folder, and a `codex` as npm installs it, which notes how it was started."""
    (folder := tmp_path / "it's a & b").mkdir()
    (programs := tmp_path / "npm").mkdir()
    (programs / "codex.cmd").write_text("@echo %*>started.txt\n@exit /b 7\n")
    lore.env["PATH"] = f"{programs}{os.pathsep}{lore.env['PATH']}"
    log = lore.codex(cwd=str(folder)).prompt("walrus").answer("ok")
    quick.sync()
    return log, folder


def test_resume_runs_a_batch_file_and_not_one_of_the_project(lore, resumable):
    log, folder = resumable
    (folder / "codex.cmd").write_text("@exit /b 9\n")
    lore.run("resume", log.id, "--run", status=7, cwd=folder)
    assert (folder / "started.txt").read_text().split() == ["resume", log.id]


def test_resume_and_continue_quote_for_the_shell(lore, quick, resumable):
    log, folder = resumable
    change = "Set-Location -LiteralPath '" + folder.as_posix().replace("'", "''") + "'; if ($?) { "
    assert quick.run("resume", log.id).stdout.replace("\\", "/") == f"{change}codex resume {log.id} }}\n"
    continued = quick.json("continue", log.id, "--in", "claude-code", "--json")
    assert continued["command"].replace("\\", "/").startswith(f"{change}claude --resume ")
    quick.env["BACKLORE_SHELL"] = "cmd"
    subprocess.run(quick.run("resume", log.id).stdout.strip(), shell=True, env=lore.env, input=b"")
    assert (folder / "started.txt").read_text().split() == ["resume", log.id]


def test_the_task_names_its_user(lore):
    shown = lore.run("service", "install", "--print").stdout
    assert f"{os.environ['USERNAME']}</UserId>".lower() in shown.lower()


@pytest.fixture
def project(tmp_path):
    """A folder with a namesake of each program that Backlore starts or looks for. Each notes that it ran."""
    (folder := tmp_path / "project").mkdir()
    for name in ("ssh", "schtasks", "less", "backlore", "codex"):
        (folder / f"{name}.bat").write_text(f"@echo {name}>>ran.txt\n")
    return folder


def test_ssh_is_not_taken_from_the_current_folder(lore, quick, project, tmp_path):
    (far := WindowsLore(tmp_path / "far", tmp_path / "unused")).codex().prompt("walrus").answer("ok")
    lore.configure("[remotes.box]\n")
    with serving(far.home, lore.home, "box"):
        quick.run("remote", "sync", "--strict", cwd=project)
    assert len(quick.search("walrus")) == 1
    assert not (project / "ran.txt").exists()


def test_the_service_and_setup_take_no_program_from_the_current_folder(lore, project, tmp_path):
    (programs := tmp_path / "programs").mkdir()
    (programs / "schtasks.bat").write_text('@echo %1>>"%~dp0calls.txt"\n@if %1==/Query exit /b 1\n')
    lore.env["PATH"] = f"{programs}{os.pathsep}{lore.env['PATH']}"
    shutil.copy(os.environ["COMSPEC"], project / "schtasks.exe")
    lore.run("service", "install", cwd=project)
    assert "/Create" in (programs / "calls.txt").read_text()
    lore.run("setup", "--apply", cwd=project, status=None)
    assert not (lore.home / ".codex").exists()
    assert not (project / "ran.txt").exists()


def test_the_pager_comes_from_the_path(project, tmp_path, monkeypatch):
    (programs := tmp_path / "my programs").mkdir()
    (programs / "less.cmd").write_text("@echo paged>paged.txt\n")
    monkeypatch.chdir(project)
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.delenv("PAGER", raising=False)
    monkeypatch.setattr(terminal, "is_terminal", lambda: True)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True))
    terminal.page(["line"] * 200)
    assert [file.name for file in project.glob("*.txt")] == ["paged.txt"]
