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
        "Latest request": "> 保持接口不变",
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
        log.prompt(f"Step {n}: {words * 40}").edit(f"src/part{n}.py", "a", "b").call(
            f"pytest {n}", f"Error: {words}", 1
        )
        log.answer(f"Answer {n}: {words * 200}")
    lore.sync()
    with Library(lore.places) as library:
        for budget in (100, 137, 300, 500, 2000, 9000):
            brief = library.handoff(log.id, budget)
            assert budget * 2 < len(brief.markdown.encode()) <= budget * 3
            assert "Step 0" in sections(brief.markdown)["Goal"]
            if budget >= 2000:
                assert all(text in brief.markdown for text in ("Step 59", "Answer 59", "part59", "test 59", "left out"))


def test_undone_prompts_are_left_out_and_an_interruption_is_told(lore):
    log = lore.codex().prompt("The goal").answer("Yes").prompt("A mistake").answer("Oh")
    log.event("thread_rolled_back", num_turns=1).prompt("The right way").event("turn_aborted", turn_id=log.turn)
    lore.sync()
    markdown = lore.run("handoff", log.id).stdout
    assert "mistake" not in markdown
    assert "The right way" in markdown
    assert "interrupted" in markdown


def brief_of(lore, log, budget=2000):
    lore.sync()
    with Library(lore.places) as library:
        return library.handoff(log.id, budget)


def test_a_greeting_is_no_goal_and_a_yes_comes_with_its_question(lore):
    log = lore.claude().prompt("hi").answer("Hello").prompt("Round all prices").answer("Shall I also round the tax?")
    found = sections(brief_of(lore, log.prompt("yes please").answer("Done")).markdown)
    assert found["Goal"].startswith("> Round all prices")
    assert re.match(
        r'The person last replied "yes please" .* to:\n> Shall I also round the tax', found["Latest request"]
    )


def test_open_tasks_outlast_any_budget(lore):
    log = lore.claude().prompt("Round all prices. " * 200)
    for n, subject in enumerate(["Round the cart", "Round the tax", "Tell the shop"], 4):
        log.tool("TaskCreate", {"subject": subject}, f"Task #{n} created successfully")
    log.tool("TaskUpdate", {"taskId": "4", "status": "completed"})
    log.tool("TaskUpdate", {"taskId": "6", "status": "in_progress"}).answer("So far. " * 500)
    assert brief_of(lore, log).open_tasks == ["Round the tax", "Tell the shop"]
    for budget in (100, 150, 400):
        found = sections(brief_of(lore, log, budget).markdown)
        assert "Round all" in found["Goal"]
        assert "Tell the shop" in found["Open tasks"]


def test_the_last_list_of_tasks_holds_and_a_plan_is_open_until_code_changes(lore):
    log = lore.claude().prompt("Go").tool("TodoWrite", {"todos": [{"content": "Old", "status": "pending"}]})
    log.tool(
        "TodoWrite", {"todos": [{"content": "Old", "status": "completed"}, {"content": "New", "status": "pending"}]}
    )
    brief = brief_of(lore, log.tool("ExitPlanMode", {"plan": "# Plan: cents everywhere\nFirst…"}))
    assert (brief.open_tasks, "cents everywhere" in brief.markdown) == (["New"], True)
    assert "cents everywhere" not in brief_of(lore, log.edit("/home/dev/shop/a.py", "a", "b")).markdown


def test_the_last_branch_commits_and_pull_request_are_read_from_git_s_output(lore):
    log = lore.codex().prompt("Ship it").call("git switch -c fix/v1.2", "Switched to a new branch 'fix/v1.2'")
    log.call('git add . && git commit -m "Round"', "[fix/v1.2 9f3c2ab] Round\n 1 file changed")
    log.call('git commit -q -m "Round the tax"', "").call("git log", "[main 1234abc] Not ours")
    brief = brief_of(lore, log.call("gh pr create --fill", "https://example.org/dev/shop/pull/7"))
    listed = re.sub(r" \[#\d+\]", "", sections(brief.markdown)["Commits and pull requests"]).strip()
    assert listed == "- https://example.org/dev/shop/pull/7\n- Round the tax\n- 9f3c2ab Round"
    assert brief.branch == "fix/v1.2"


def test_only_real_failures_are_still_failing(lore):
    log = lore.codex().prompt("Go").call("rg TODO", "", 1).call("ls docs", "ls: docs: No such file or directory", 2)
    log.call("pytest --quick", "error: unrecognized arguments: --quick", 4).call("gh pr checks", "lint\tfail", 1)
    log.call("backlore fix oops", "No earlier failure is like: Error: oops", 3)
    log.call("pytest tests/a.py -k cart", "FAILED tests/a.py::test_cart", 1).call("uv run pytest", "9 passed")
    log.call("git rebase main", "CONFLICT (content): Merge conflict in a.py", 1).call("git rebase --continue")
    log.call("git merge main", "CONFLICT (content): Merge conflict in b.py", 1).call("git merge --abort")
    log.call("git config user.name", "", 1).call(
        "ruff check . && mypy .", "a.py:1:8: F401 `os` imported but unused", 1
    ).call("mypy .")
    [listed] = sections(brief_of(lore, log).markdown)["Commands still failing"].strip().splitlines()
    assert "F401" in listed
