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
def test_a_file_that_cannot_take_the_entry_stops_its_own_agent_only(agents, text):
    (agents.home / ".gemini/settings.json").write_text(text)
    before, gemini = tree(agents.home), tree(agents.home / ".gemini")
    done = agents.run("setup", "--apply", status=1)
    assert "left alone" in done.stderr and "Codex: registered" in done.stdout
    assert tree(agents.home / ".gemini") == gemini
    agents.run("setup", "--remove")
    assert tree(agents.home) == before


@pytest.mark.parametrize("added", [{}, {"theme": "dark"}])
def test_a_registration_by_hand_keeps_its_keys_and_comes_back(agents, added):
    file, own = agents.home / ".gemini/settings.json", {"mcpServers": {"backlore": {"command": "old", "trust": True}}}
    file.write_text(json.dumps(own))
    agents.run("setup", "--apply", "gemini")
    applied = json.loads(file.read_text())
    assert applied["mcpServers"]["backlore"]["trust"] and applied["mcpServers"]["backlore"]["args"] == ["mcp"]
    file.write_text(json.dumps(applied | added))
    for _ in range(2):
        agents.run("setup", "--remove", "gemini")
        assert json.loads(file.read_text()) == own | added


def test_a_copy_hands_off_and_goes_on_with_all_of_its_source(lore, tmp_path):
    log = lore.claude(cwd=str(tmp_path)).prompt("Move the ledger").edit(f"{tmp_path}/ledger.py", "a", "b")
    log.tool("TodoWrite", {"todos": [{"content": "Test it", "status": "pending"}]})
    for n in range(40):
        log.call(f"step {n}", f"wombat{n} " * 150)
    log.answer("It has moved.")
    file = Path(lore.json("continue", log.id, "--in", "codex", "--json")["file"])
    copy = json.loads(file.read_text().partition("\n")[0])["payload"]["id"]
    lore.sync()
    assert "> It has moved." in lore.run("handoff", copy).stdout
    with file.open("a") as out:
        print(json.dumps({"type": "event_msg", "payload": {"type": "user_message", "message": "Go on"}}), file=out)
    lore.sync()
    brief = lore.run("handoff", copy).stdout
    assert all(part in brief for part in ("carries on claude-code:", "Test it", "ledger.py")) and "[Called" not in brief
    back = Path(lore.json("continue", copy, "--in", "claude-code", "--json")["file"]).read_text()
    assert all(f"wombat{n} " in back for n in range(40))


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
