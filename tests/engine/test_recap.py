"""`backlore recap`."""

from agent import connected

RECAP = r"""# Mon 2 Mar 2026

2 sessions · 6 min · $0.02

## work/shop

1 session · 6 min · $0.02 · 1 file changed

**Asked**

- Fix the \<b> discount

**Done**

- [PR #12](https://github.com/team/shop/pull/12) Discounts
- Subtract the discount (1a2b3c4)

**Open**

- Tell the team
- Failing: `pytest: KeyError: 'id'`

## old/shop

1 session · 1 min · <$0.01

**Asked**

- Why is token=\[masked\] refused
"""


def test_a_day_is_told_by_project(lore):
    log = (
        lore.claude(cwd="/home/dev/work/shop").prompt("Fix the <b> discount").edit("/home/dev/work/shop/a.py", "+", "-")
    )
    todos = [{"content": "Tell the team", "status": "pending"}, {"content": "Fix it", "status": "completed"}]
    log.call("ruff check", "a.py:1:1: F401 unused import", 1).wait(minutes=4)
    log.call("git commit -am x", "[fix 1a2b3c4] Subtract the discount").wait(hours=1)
    log.call('gh pr create --title "Discounts" --body x', "https://github.com/team/shop/pull/12")
    log.tool("TodoWrite", {"todos": todos}).call("pytest", "KeyError: 'id'", 1).respond(
        {"type": "text", "text": "Half done."}, output=1500
    )
    log.wait(days=1).prompt("continue").prompt("Now round the prices").answer("Rounded.")
    lore.codex(cwd="/home/dev/old/shop").prompt("Why is token=ghp_" + "a1B2" * 9 + " refused").answer("It expired.")
    lore.sync()
    assert lore.run("recap", "--since", "2026-03-02", "--until", "2 March 2026").stdout == RECAP

    # Without a time it is the last day of work, however long ago.
    [latest] = lore.json("recap", "--json")["projects"]
    texts = [[item["text"] for item in latest[part]] for part in ("asked", "done", "open")]
    assert texts == [["Now round the prices"], [], []]
    assert latest["usd"] == lore.json("cost", "--json", "--since", "2026-03-03")["total"]["usd"]
    assert "No session was active" in lore.run("recap", "--since", "yesterday", status=3).stderr
    with connected(lore) as agent:
        assert "Now round the prices" in agent("recap")
