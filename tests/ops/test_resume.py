"""Choosing a session at a terminal, starting its agent, and the shell's completion."""

import os
import pty
import subprocess

import pytest


@pytest.fixture
def shop(lore, tmp_path):
    """A project with two sessions, and a `claude` that tells how it was started."""
    (folder := tmp_path / "my shop").mkdir()
    (program := tmp_path / "bin/claude").parent.mkdir()
    program.write_text('#!/bin/sh\necho "$(pwd) $* $(find "$HOME" -name "$2.jsonl" | wc -l)"\nexit 7\n')
    program.chmod(0o755)
    lore.env["PATH"] = f"{program.parent}:{os.path.dirname(lore.command[0])}:/usr/bin:/bin"
    older = lore.claude(id="aaaa1111-0000-4000-8000-000000000000", cwd=str(folder)).prompt("Fix the pool $(id) `id`")
    lore.claude(id="bbbb2222-0000-4000-8000-000000000000", cwd=str(folder), start="2026-03-03T09:00:00Z").prompt("Tax")
    lore.sync()
    return folder, older


def at_terminal(lore, typed, *arguments, cwd=None):
    keyboard, terminal = pty.openpty()
    process = lore.start("resume", *arguments, stdin=terminal, stderr=terminal, cwd=cwd)
    os.write(keyboard, typed.encode())
    printed = process.communicate(timeout=60)[0]
    shown = os.read(keyboard, 1 << 16).decode()
    os.close(keyboard)
    os.close(terminal)
    return process.returncode, printed, shown


def test_one_picks_among_the_projects_sessions_or_the_hits(lore, shop):
    folder, older = shop
    command = f"cd '{folder}' && claude --resume {older.id}\n"
    assert at_terminal(lore, "9\n2\n", cwd=folder)[:2] == at_terminal(lore, "\n", "pool")[:2] == (0, command)
    assert at_terminal(lore, "q\n", cwd=folder)[:2] == (1, "")
    piped = lore.run("resume", cwd=folder, status=1)
    assert piped.stdout == "" and "Fix the pool" in piped.stderr and "no terminal" in piped.stderr
    lore.run("resume", "wombat", status=3)
    lore.claude(id="add00000-0000-4000-8000-000000000000", cwd=str(folder / "docs")).prompt("Spell", gitBranch="main")
    lore.claude(cwd=str(folder)).prompt("Now add a test", gitBranch="main")
    lore.sync()
    assert "Spell" in at_terminal(lore, "q\n", cwd=folder)[2]
    assert "Now add a test" in at_terminal(lore, "q\n", "add", "--run")[2]


def test_run_restores_the_log_and_starts_the_agent_in_its_folder(lore, shop):
    folder, older = shop
    older.path.unlink()
    done = lore.run("resume", older.id, "--run", status=7, env={})
    assert done.stdout.split() == [*str(folder).split(), "--resume", older.id, "1"] and "Restored 1 file" in done.stderr
    assert "not installed" in lore.run("resume", older.id, "--run", status=1, env={"PATH": "/usr/bin"}).stderr
    folder.rmdir()
    assert "is gone" in lore.run("resume", older.id, "--run", status=1).stderr


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        ("rec", ["recap", "recipe"]),
        ("cost --cs", ["--csv"]),
        ("cost --by day,mo", ["day,model", "day,month"]),
        ("show aa", ["aaaa1111"]),
        ("list --tag ''", ["billing"]),
        ("search x --agent cla", ["claude-code"]),
    ],
)
def test_bash_completes(lore, shop, words, offers):
    lore.run("tag", shop[1].id, "billing", "$(reboot)")
    script = f"""eval "$(backlore completion bash)"; COMP_WORDS=(backlore {words}); COMP_CWORD={len(words.split())}
        $(complete -p backlore | cut -d' ' -f5) backlore; echo "${{COMPREPLY[@]}}" """
    done = subprocess.run(["bash", "-c", script], env=lore.env, capture_output=True, text=True)
    assert (sorted(done.stdout.split()), done.stderr) == (offers, "")
