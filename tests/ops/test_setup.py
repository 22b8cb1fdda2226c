"""`backlore setup --apply` and `--remove`, and `backlore continue`, without the real clients."""

import json
import tomllib
from pathlib import Path

import pytest

FILES = {
    ".claude/settings.json": '\ufeff{\r\n\t"permissions": {"allow": ["Read"]},\r\n\t"name": "项目"\r\n}',
    ".codex/config.toml": '# Mine.\nmodel = "x"  # the best\n\n[plugins."other@m"]\nenabled = true\n',
    ".gemini/settings.json": '{"hooks": {"AfterTool": [{"hooks": [{"type": "command", "command": "mine"}]}]}}',
    ".config/opencode/AGENTS.md": "",
}


@pytest.fixture
def agents(lore):
    for name, text in FILES.items():
        (path := lore.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return lore


def tree(home):
    return {str(path.relative_to(home)): path.is_file() and path.read_bytes() for path in home.rglob("*")}


def test_applying_is_idempotent_and_removing_leaves_every_byte_as_it_was(agents):
    before, env = tree(agents.home), {"XDG_DATA_HOME": "/data/a b"}
    shown = agents.run("setup", "--apply", env=env).stdout
    applied = tree(agents.home)
    assert "mcp__plugin_backlore_backlore" in shown and "Hooks need review" in shown
    assert applied[".codex/config.toml.before-backlore"] == before[".codex/config.toml"]
    assert applied[".codex/config.toml"].startswith(before[".codex/config.toml"])
    assert b"trusted_hash" not in applied[".codex/config.toml"]
    server = json.loads(applied[".claude/skills/backlore/.mcp.json"])["mcpServers"]["backlore"]
    assert server["env"] == {"BACKLORE_HOME": str(agents.state), "XDG_DATA_HOME": "/data/a b"}
    assert len(json.loads(applied[".gemini/settings.json"])["hooks"]["AfterTool"]) == 2
    assert agents.run("setup", "--apply", env=env).stdout.count("already registered") == 4
    assert tree(agents.home) == applied
    assert "codex starts Backlore" in agents.run("doctor", env=env, status=None).stdout
    assert "codex is set up for another" in agents.run("doctor", status=None).stdout
    agents.run("setup", "--remove")
    assert tree(agents.home) == before


def test_what_was_added_since_is_kept_and_a_link_stays_a_link(agents, tmp_path):
    link = agents.home / ".codex/config.toml"
    link.symlink_to(link.rename(tmp_path / "dotfile.toml"))
    agents.run("setup", "--apply", "codex")
    link.write_text(
        link.read_text() + '\n[tui]\ntheme = "dark"\n\n[hooks.state."backlore@backlore:h:stop:0:0"]\nx = 1\n'
    )
    agents.run("setup", "--remove", "codex")
    assert link.is_symlink() and "# the best" in link.read_text()
    assert tomllib.loads(link.read_text()) == tomllib.loads(FILES[".codex/config.toml"]) | {"tui": {"theme": "dark"}}


@pytest.mark.parametrize("text", ["{ // mine\n}", '{"hooks": []}', "[]"])
def test_a_file_that_cannot_take_the_entry_stops_all_before_anything_is_written(agents, text):
    (agents.home / ".gemini/settings.json").write_text(text)
    before = tree(agents.home)
    assert "nothing was changed" in agents.run("setup", "--apply", status=1).stderr
    assert tree(agents.home) == before


@pytest.mark.parametrize(("source", "target"), [("claude", "codex"), ("codex", "claude-code")])
def test_a_continued_session_fits_its_budget_and_counts_once(lore, tmp_path, source, target):
    log = getattr(lore, source)(cwd=str(tmp_path)).prompt("Move the wombat ledger")
    for n in range(40):
        log.call(f"step {n}", "password=hunter22 " * 200).answer(f"Did {n}").prompt(f"Now {n}")
    log.edit("a.py", "old", "quokka")
    done = lore.json("continue", log.id, "--in", target, "--budget", 4000, "--json")
    rows = [json.loads(line) for line in Path(done["file"]).read_text().splitlines()]
    messages = [row.get("message") or row.get("payload") or {} for row in rows]
    texts = [message["content"][0]["text"] for message in messages if "role" in message]
    assert texts[0] == "Move the wombat ledger" and "+quokka" in texts[-1] and done["leftOutTurns"] > 20
    assert 6000 < len("".join(texts).encode()) <= 12_000 and "hunter22" not in "".join(texts)
    assert done["command"].startswith(f"cd {tmp_path} && ")
    lore.sync()
    assert [hit["session"].partition(":")[2] for hit in lore.search("wombat")] == [log.id]
    assert "codex or claude-code" in lore.run("continue", log.id, "--in", "gemini", status=1).stderr
