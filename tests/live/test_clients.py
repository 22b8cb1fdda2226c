"""Backlore in the real Claude Code and Codex, against a scripted model. `make live` runs this."""

import json
import re
import shlex
import subprocess
import time
import unittest

from live import CODEX_TERMINAL, HOME, PROJECT, Live, call, put, shell

CLIENTS = {"claude": "claude-code", "codex": "codex"}
SHIP = (
    '#!/bin/sh\n[ "$1" = --file ] && echo shipped && exit\necho "error: unexpected argument \'$1\' found" >&2; exit 2\n'
)
live = Live()


def backlore(*arguments):
    done = subprocess.run(
        ["backlore", *arguments], cwd=PROJECT, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode in (0, 3), done.stderr
    return done.stdout


def hits(word):
    return json.loads(backlore("search", "--exact", "--json", word)).get("hits", [])


def awaited_hits(word):
    deadline = time.time() + 20
    while not (found := subprocess.run(["backlore", "list"], capture_output=True).returncode == 0 and hits(word)):
        assert time.time() < deadline, f"{word} did not become searchable"
        time.sleep(0.5)
    return found


def configs():
    files = [HOME / ".claude/settings.json", HOME / ".codex/config.toml"]
    own = [path for folder in (".claude/skills", ".codex") for path in (HOME / folder).rglob("*backlore*")]
    # Codex counts how often it has shown its news.
    return [re.sub(r"\n\[tui\.model_availability_nux\]\n.*\n", "", path.read_text()) for path in files], own


def tool(client, name, **arguments):
    if client == "claude":
        return call(f"mcp__plugin_backlore_backlore__{name}", arguments)
    return call("exec", f"text(await tools.mcp__backlore__{name}({json.dumps(arguments)}));")


class Clients(unittest.TestCase):
    """The tests run in the order of their names, in one home."""

    @classmethod
    def setUpClass(cls):
        put(".claude/settings.json", '{\n    "model": "sonnet",\n    "permissions": {"allow": ["Read"]}\n}\n')
        put("project/ship", SHIP).chmod(0o755)
        # Codex adds keys of its own when its terminal first starts.
        with live.terminal(CODEX_TERMINAL) as terminal:
            terminal.see("Ask Codex")
        cls.before = configs()
        backlore("setup", "--apply")
        live.trust_codex_hooks()

    def test_1_a_finished_turn_is_searchable_without_a_sync(self):
        for client in CLIENTS:
            live.run(client, f"Say something about a {client}wombat.", ["It digs."])
            self.assertEqual(len(awaited_hits(f"{client}wombat")), 1)

    def test_2_a_failing_command_brings_its_earlier_cure_once(self):
        live.run("claude", "Ship the quokka.", [shell("./ship -P a.md"), shell("./ship --file a.md"), "Shipped."])
        awaited_hits("quokka")
        for client, arguments in (("claude", []), ("codex", []), ("codex", ["-m", "gpt-5.5"])):
            steps = [shell("./ship -P b.md"), shell("./ship -P c.md"), "Stuck."]
            done = live.run(client, "Ship again.", steps, args=arguments)
            self.assertEqual(json.dumps(done.requests[-1]).count("`./ship --file a.md` instead of"), 1, client)

    def test_3_a_new_session_receives_the_open_hand_off(self):
        backlore("share", "--kind", "handoff", "--title", "Finish the numbat export", "--cwd", ".")
        for client in CLIENTS:
            self.assertTrue(live.run(client, f"Hello {client}bilby.").heard("Finish the numbat export"), client)
            awaited_hits(f"{client}bilby")
        self.assertEqual(hits("numbat"), [])

    def test_4_the_tools_are_there_know_their_caller_and_are_not_learnt(self):
        for client, agent in CLIENTS.items():
            steps = [tool(client, "search", text="claudewombat"), shell("backlore search claudewombat")]
            steps += [tool(client, "handoff"), tool(client, "share", title=f"By {client}"), f"Done {client}dingo."]
            done = live.run(client, f"Look around, {client}echidna.", steps)
            self.assertTrue(done.heard("Say something about a claudewombat"), client)
            self.assertFalse(done.heard(f"# Hand-off: Look around, {client}"), client)
            self.assertEqual(json.loads(backlore("context", "--json"))["entries"][0]["agent"], agent)
            awaited_hits(f"{client}dingo")
        self.assertEqual(len(hits("claudewombat")), 1)

    def test_5_a_session_goes_on_in_the_other_client(self):
        for source, target in (("claude", "codex"), ("codex", "claude")):
            steps = [shell("echo sum=$((40 + 2)) token=ghp_" + "a1" * 18), "It is forty-two."]
            first = live.run(source, f"Add for the {source}possum.", steps)
            copy = json.loads(backlore("continue", first.session, "--in", CLIENTS[target], "--json"))
            *_, session = resume = shlex.split(copy["command"].partition("&& ")[2])
            with live.terminal([*CODEX_TERMINAL, *resume[1:]] if target == "codex" else resume) as terminal:
                terminal.see("It is forty-two")
            second = live.run(target, f"And for the {target}koala?", resume=session)
            self.assertTrue(all(map(second.heard, (f"{source}possum", "sum=42", "It is forty-two."))), target)
            self.assertFalse(second.heard("a1a1a1"))
            awaited_hits(f"{target}koala")
            self.assertEqual(len(hits(f"{source}possum")), 1)

    def test_6_a_compaction_keeps_the_goal(self):
        first = live.run("claude", "Move the wallaby ledger.", ["Started."])
        live.run("claude", "/compact", resume=first.session)
        self.assertTrue(live.run("claude", "Go on.", resume=first.session).heard("> Move the wallaby ledger."))

    def test_9_removal_leaves_each_config_as_it_was(self):
        self.assertIn("already registered", backlore("setup", "--apply"))
        self.assertNotIn(
            "A hook stayed silent", subprocess.run(["backlore", "doctor"], capture_output=True, text=True).stdout
        )
        backlore("setup", "--remove")
        self.assertEqual(configs(), self.before)
        for client in CLIENTS:
            self.assertFalse(live.run(client, "Hello again.").heard("numbat"))
