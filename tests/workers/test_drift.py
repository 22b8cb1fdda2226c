"""A format that has changed is named, so that nobody takes missing content for none."""


def test_sync_and_status_name_the_agent_version_kind_and_count(lore):
    claude = lore.claude().prompt("go", version="3.0.1")
    for _ in range(2):
        claude.row("voice-note", transcript="Please add the tests.")
    claude.respond({"type": "rich_text", "markdown": "Here they are."}).row("user", message="A bare text.")
    codex = lore.codex(cli_version="0.200.0").prompt("go").event("steer", text="Stop.")
    shown = lore.run("sync").stdout
    expected = [
        'claude-code 3.0.1 wrote 2 of "voice-note"',
        'claude-code 3.0.1 wrote 1 of "assistant/rich_text"',
        'claude-code 3.0.1 wrote 1 of "user in a new shape"',
        'codex 0.200.0 wrote 1 of "event_msg/steer"',
    ]
    assert [line.strip() for line in shown.splitlines() if " wrote " in line] == expected
    assert " wrote " not in lore.run("sync").stdout
    assert [line.strip() for line in lore.run("status").stdout.splitlines() if " wrote " in line] == expected
    codex.event("steer", text="Go.")
    steer = {"provider": "codex", "clientVersion": "0.200.0", "kind": "event_msg/steer"}
    assert lore.insights("sync")["drift"] == [steer | {"count": 1}]
    assert steer | {"count": 2} in lore.json("status", "--json")["drift"]


def test_unknown_bookkeeping_is_no_cause_for_a_warning(lore):
    lore.claude(cwd="/home/dev/my shop").prompt("go").row("focus-state", mode="zen", enabled=True)
    assert "drift" not in lore.insights("sync")


def test_a_log_cannot_make_up_names_without_end(lore):
    log = lore.claude().prompt("go")
    for n in range(100):
        log.row(f"kind-{n}\x1b[2J", text="words")
    assert "\x1b" not in lore.run("sync").stdout
    drift = lore.json("status", "--json")["drift"]
    assert (len(drift), sum(one["count"] for one in drift)) == (21, 100)


def test_the_samples_have_no_drift(samples):
    assert "drift" not in samples.json("status", "--json")
