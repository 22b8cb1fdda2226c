"""Every run has stand-ins for systemctl, launchctl and schtasks, and nothing else, on its PATH."""

import json
import os
import plistlib
import shutil
import subprocess
import sys
import time
from xml.etree import ElementTree

import psutil
import pytest
from harness import COMMAND

STAND_IN = """#!/bin/sh
echo "$*" >> "$HOME/calls"
case "$*" in
  *enable*|bootstrap*) [ -e "$HOME/broken" ] && { echo "Failed to connect to bus" >&2; exit 1; }; echo y > "$HOME/on";;
  *disable*|bootout*) : > "$HOME/on";;
  *is-active*|print*) [ -s "$HOME/on" ] && echo "state = running";;
esac
"""
SCHTASKS = """#!/bin/sh
echo "$*" >> "$HOME/calls"
case "$1 $4" in
  /Create*) [ -e "$HOME/broken" ] && { echo "FEHLER: Zugriff verweigert" >&2; exit 1; }; /bin/cp "$5" "$HOME/on";;
  /Delete*) : > "$HOME/on";;
  "/Query /XML") [ -s "$HOME/on" ] && /bin/cat "$HOME/on";;
  "/Query /V") [ -s "$HOME/on" ] && echo '"PC","Backlore","Wird ausgeführt","267009"';;
esac
"""
FILES = {
    "systemd": ".config/systemd/user/backlore.service",
    "launchd": "Library/LaunchAgents/backlore.plist",
    "schtasks": "AppData/Local/backlore-service/backlore.xml",
}


@pytest.fixture
def lore(lore, tmp_path):
    (tmp_path / "bin").mkdir()
    for program in ("systemctl", "launchctl", "schtasks"):
        (tmp_path / "bin" / program).write_text(SCHTASKS if program == "schtasks" else STAND_IN)
        (tmp_path / "bin" / program).chmod(0o755)
    lore.env["PATH"] = str(tmp_path / "bin")
    return lore


def service(lore, manager, *arguments, **options):
    return lore.run("service", *arguments, "--manager", manager, **options)


@pytest.mark.parametrize("manager", FILES)
def test_install_status_change_and_uninstall(lore, manager):
    assert "No service" in service(lore, manager, "status", status=3).stdout
    service(lore, manager, "install")
    assert "watcher is installed and running" in service(lore, manager, "status").stdout
    service(lore, manager, "install", "--daily", "9:45 PM")
    assert "21:45 is installed and scheduled" in service(lore, manager, "status").stdout
    (lore.home / "on").write_text("")
    assert "not scheduled" in service(lore, manager, "status", status=3).stdout
    service(lore, manager, "install")
    service(lore, manager, "uninstall")
    assert not list(lore.home.rglob("backlore.*"))
    assert (lore.home / "on").read_text() == ""


@pytest.mark.parametrize("manager", FILES)
def test_someone_elses_unit_is_left_alone(lore, manager):
    unit = lore.home / FILES[manager]
    unit.parent.mkdir(parents=True)
    unit.write_text("mine")
    for action in ("install", "uninstall"):
        assert "not written by Backlore" in service(lore, manager, action, status=1).stderr
    assert unit.read_text() == "mine"
    assert not (lore.home / "calls").exists()


def test_a_manager_that_refuses_or_is_missing_leaves_nothing(lore, tmp_path):
    (lore.home / "broken").touch()
    assert "Failed to connect to bus" in service(lore, "systemd", "install", status=1).stderr
    (tmp_path / "bin/systemctl").unlink()
    assert "cron" in service(lore, "systemd", "install", status=1).stderr
    assert not list(lore.home.rglob("backlore.*"))


def test_a_manager_that_hands_its_output_on_is_not_waited_for(lore, tmp_path):
    service(lore, "systemd", "install")
    lingering = '(while [ -e "$HOME/on" ]; do /bin/sleep 0.1; done) &\n'
    (tmp_path / "bin/systemctl").write_text(STAND_IN.replace("\n", f"\n{lingering}", 1))
    try:
        assert "installed and running" in service(lore, "systemd", "status").stdout
    finally:
        (lore.home / "on").unlink()


def test_print_only_shows(lore):
    odd = {"CODEX_HOME": "/a b/<100%>&"}
    shown = service(lore, "launchd", "install", "--print", "--daily", "09:45", env=odd).stdout
    agent = plistlib.loads(shown.encode())
    assert agent["ProgramArguments"] == [COMMAND, "watch", "--once"]
    assert agent["StartCalendarInterval"] == {"Hour": 9, "Minute": 45}
    assert agent["EnvironmentVariables"].items() >= (odd | {"BACKLORE_HOME": str(lore.state)}).items()
    assert not os.listdir(lore.home)
    for typed in ("24:00", "945", "13:00 pm"):
        assert "09:45" in service(lore, "systemd", "install", "--daily", typed, status=1).stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
@pytest.mark.parametrize(("folder", "daily"), [("my tools 100%h", []), ('it\'s "$HOME" \\', ["--daily", "09:45"])])
def test_systemd_reads_the_unit_as_it_was_meant(lore, tmp_path, folder, daily):
    program, state = tmp_path / folder / "backlore", tmp_path / folder / "state"
    program.parent.mkdir()
    program.symlink_to(COMMAND)
    install = [program, "service", "install", "--manager", "systemd", *daily]
    subprocess.run(install, env=lore.env | {"BACKLORE_HOME": str(state)}, check=True, capture_output=True)
    verify = [shutil.which("systemd-analyze"), "verify", *(lore.home / FILES["systemd"]).parent.iterdir()]
    verdict = subprocess.run(verify, env=lore.env, capture_output=True, text=True)
    assert verdict.returncode == 0
    assert "backlore" not in verdict.stdout + verdict.stderr
    parsed = subprocess.run(verify, env=lore.env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True)
    assert f"Environment: BACKLORE_HOME={state}\n" in parsed.stdout


def test_a_task_that_is_refused_or_is_someone_elses_leaves_nothing(lore):
    (lore.home / "broken").touch()
    assert "Zugriff verweigert" in service(lore, "schtasks", "install", status=1).stderr
    (lore.home / "on").write_text("<Task>mine</Task>")
    assert "not written by Backlore" in service(lore, "schtasks", "install", status=1).stderr
    assert (lore.home / "on").read_text() == "<Task>mine</Task>"
    assert not list(lore.home.rglob("backlore.*"))


def test_the_task_starts_a_watcher_with_its_environment_which_ends_with_it(lore):
    folder = lore.home / "张 & <Co>"
    lore.codex().prompt("zebra")
    service(lore, "schtasks", "install", env={"LOCALAPPDATA": str(folder)})
    task_file, launch_file = (folder / "backlore-service" / name for name in ("backlore.xml", "backlore.json"))
    task = ElementTree.fromstring(task_file.read_text("ascii"))
    assert task.findtext(".//{*}Command").endswith('pythonw.exe"')
    assert task.findtext(".//{*}Arguments") == f'-P -m backlore.ops.windowless "{launch_file}"'
    assert task.findtext(".//{*}LogonTrigger/{*}UserId") == psutil.Process().username()
    assert json.loads(launch_file.read_text())["command"][-2:] == ["watch", "--standby"]
    launch = [sys.executable, "-P", "-m", "backlore.ops.windowless", launch_file]
    with psutil.Popen(launch, env={"HOME": str(lore.home)}) as launcher:
        deadline = time.monotonic() + 60
        while not lore.places.last_sync.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        watchers = launcher.children()
        launcher.kill()
    while "Stopped." not in (lore.places.hub / "sync.log").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert (len(watchers), len(lore.search("zebra"))) == (1, 1)
