"""`doctor`, and the warnings for a rule or a root that matches nothing."""

import json

from harness import COMMAND


def findings(lore, status):
    found = lore.json("doctor", "--json", status=status)["findings"]
    assert all(finding["nextStep"] for finding in found if finding["level"] != "ok")
    return [(finding["area"], finding["level"], finding["text"]) for finding in found]


def has(found, area, level, words):
    return any(finding[:2] == (area, level) and words in finding[2] for finding in found)


def test_doctor_says_what_is_wrong_and_changes_nothing(lore):
    lore.claude().prompt("alpha").row("hologram", message={"content": "of next year"})
    lore.codex().prompt("bravo")
    found = findings(lore, 1)
    assert has(found, "store", "problem", "no store yet") and has(found, "agents", "warning", "claude-code: 1 log in")
    assert not lore.state.exists()

    lore.sync()
    server = {"command": COMMAND, "args": ["mcp"], "env": {"BACKLORE_HOME": str(lore.state)}}
    (lore.home / ".claude.json").write_text(json.dumps({"mcpServers": {"history": server}}), "utf-8-sig")
    found = findings(lore, 0)
    assert has(found, "store", "ok", "intact") and has(found, "agents", "warning", "hologram")
    assert has(found, "service", "warning", "Nothing syncs") and has(found, "registration", "ok", "claude-code")
    assert has(found, "registration", "note", "codex cannot search")

    (lore.home / ".codex/config.toml").write_text('[mcp_servers.backlore]\ncommand = "/gone/backlore"\nargs = ["mcp"]')
    lore.configure("[exlude]")
    found = findings(lore, 1)
    assert has(found, "registration", "problem", "/gone/backlore") and has(found, "config", "problem", "exlude")
    assert "2 problems" in lore.run("doctor", status=1).stdout
    assert "No sync runs until config.toml is mended" in lore.run("status").stdout


def test_a_root_or_a_rule_that_matches_nothing_says_why(lore, tmp_path):
    log = lore.claude(cwd="/w/shop-api").prompt("alpha")
    (tmp_path / "old/.codex/sessions").mkdir(parents=True)
    rollout = lore.codex().prompt("bravo").path
    rollout.rename(tmp_path / "old/.codex/sessions" / rollout.name)
    lore.configure(f"""
        [roots]
        claude = ["{tmp_path}/.claud", "{tmp_path}/*/.claude"]
        codex = ["{tmp_path}/old"]
        [exclude]
        projects = ["/w", "/w/*", "/w/shop-apy", "shop-api"]
        sessions = ["{log.id[:8]}"]""")
    said = lore.run("sync").stdout
    causes = (
        ".claud for claude-code, but it does not exist",
        "patterns are not expanded there",
        f"Name {tmp_path}/old/.codex instead",
        "does not cover the folders below it, such as /w/shop-api",
        "a rule names one folder",
        "Did you mean /w/shop-api?",
        "full path, such as /w/shop-api",
        f"whole id, such as {log.id}",
    )
    assert [cause for cause in causes if cause not in said] == []
    assert lore.search("alpha")


def test_a_project_is_excluded_by_its_name_or_refused(lore):
    for cwd in ("/w/shop", "/w/a/api", "/w/b/api", "C:\\work\\blog", "c:\\work\\blog"):
        lore.claude(cwd=cwd).prompt("alpha")
    lore.sync()
    assert "/w/a/api, /w/b/api" in lore.run("exclude", "add", "project", "api", status=1).stderr
    assert "No project is called" in lore.run("exclude", "add", "project", "shoq", status=1).stderr
    assert "Did you mean /w/shop?" in lore.run("exclude", "add", "project", "/w/shoq").stdout
    assert "Erased 1 session" in lore.run("exclude", "add", "project", "Shop").stdout
    assert "Erased 2 sessions" in lore.run("exclude", "add", "project", "blog").stdout
    lore.run("exclude", "remove", "project", "blog")
    assert len(lore.search("alpha")) == 4
