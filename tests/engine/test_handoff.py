import re

import pytest

from backlore.engine.library import Library


def sections(markdown):
    return dict(re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", markdown, re.MULTILINE))


def test_the_brief_of_this_folder_s_latest_session(lore, tmp_path):
    (below := tmp_path / "shop" / "src").mkdir(parents=True)
    shop = str(below.parent)
    lore.codex(cwd=shop, start="2026-03-01T09:00:00Z").prompt("An older task")
    lore.codex(start="2026-03-09T09:00:00Z").prompt("Another project")
    log = lore.claude(cwd=shop).prompt("Fix the cart.\n## Not a heading").call("pytest", "E   KeyError: 'a'", 1)
    log.edit(f"{shop}/cart.py", "a", "b").edit(f"{shop}/cart.py", "b", "c").call("pytest").answer("Green.")
    log.tool("Edit", {"file_path": f"{shop}/tax.py", "old_string": "a", "new_string": "b"}, "No match", failed=True)
    log.prompt("保持接口不变").call("sh migrate.sh", "FATAL: `orders` is locked", 3).answer("The migration is stuck.")
    lore.sync()
    lore.run("share", "--kind", "decision", "--title", "Prices are cents", "--cwd", shop)
    lore.run("share", "--title", "Elsewhere", "--cwd", "/other")
    markdown = lore.run("handoff", "--share", cwd=below).stdout
    found = {name: re.sub(r" \[#\d+\]", "", text).strip() for name, text in sections(markdown).items()}
    assert found.pop("Board").startswith("- **decision** Prices are cents")
    assert "Elsewhere" not in markdown
    assert found == {
        "Goal": "> Fix the cart.\n> ## Not a heading",
        "Later instructions": "> 保持接口不变",
        "Files changed": "- `cart.py` edited (2 changes)",
        "Commands still failing": "- `sh migrate.sh` exit 3: `` FATAL: `orders` is locked ``",
        "Last answer": "> The migration is stuck.",
    }
    name, position = re.search(r"backlore show (\S+)", markdown)[1], re.search(r"locked `` \[#(\d+)", markdown)[1]
    assert f"#{position}  ◀ hit\n    Exit code 3" in lore.run("show", name, "--around", position).stdout
    [entry] = lore.json("context", "--kind", "handoff", "--json")["entries"]
    assert (entry["body"], entry["cwd"], entry["refs"]) == (markdown, shop, [f"claude-code:{log.id}"])
    assert "No session ran in" in lore.run("handoff", cwd=lore.home, status=3).stderr
    assert "from 100" in lore.run("handoff", log.id, "--budget", 5, status=1).stderr


@pytest.mark.parametrize("words", ["keep the interface as it is, ", "保持接口不变，"])
def test_every_budget_is_kept_and_used(lore, words):
    log = lore.codex()
    for n in range(60):
        log.prompt(f"Step {n}: {words * 40}").edit(f"src/part{n}.py", "a", "b").call(f"test {n}", f"Error: {words}", 1)
        log.answer(f"Answer {n}: {words * 200}")
    lore.sync()
    with Library(lore.places) as library:
        for budget in (100, 137, 300, 500, 2000, 9000):
            brief = library.handoff(log.id, budget)
            assert budget * 2 < len(brief.markdown.encode()) <= budget * 3
            assert "Step 0" in sections(brief.markdown)["Goal"]
            if budget >= 500:
                assert all(text in brief.markdown for text in ("Step 59", "Answer 59", "part59", "test 59", "left out"))


def test_undone_prompts_are_left_out_and_an_interruption_is_told(lore):
    log = lore.codex().prompt("The goal").answer("Yes").prompt("A mistake").answer("Oh")
    log.event("thread_rolled_back", num_turns=1).prompt("The right way").event("turn_aborted", turn_id=log.turn)
    lore.sync()
    markdown = lore.run("handoff", log.id).stdout
    assert "mistake" not in markdown
    assert "The right way" in markdown
    assert "interrupted" in markdown
