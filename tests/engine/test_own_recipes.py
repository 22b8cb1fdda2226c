"""Recurring failures, file history, and how both group a repository's folders."""

import pytest
from harness import Lore

SHOP, WORKTREE = "/home/dev/shop", "/home/dev/.codex/worktrees/a1/shop"
WINDOW = {"after": "2026-01-01T00:00:00.000Z", "before": "2027-01-01T00:00:00.000Z"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    lore = Lore(folder / "home", folder / "state")

    def day(n):
        return f"2026-03-0{n}T09:00:00Z"

    log = lore.codex(cwd=SHOP, start=day(1), git={"repository_url": "https://me:secret@git.example.com/team/shop.git"})
    log.prompt("Add tax").call("pytest", "/a/t.py:3: error: tax is off by 2", 1).edit("src/cart.py", "a", "b")
    log.call("make", "Error: no rule", 2).call("ls nothing", "gone", 1).answer("Done")
    log = lore.codex(cwd=WORKTREE, start=day(2), git={"repository_url": "git@git.example.com:team/shop"})
    log.prompt("Round it").edit(f"{WORKTREE}/src/cart.py", "b", "c").call("make", "Error: no compiler", 2).answer(
        "Done"
    )
    log = lore.claude(cwd=f"{SHOP}/src", start=day(3)).prompt("Look")
    log.tool("Read", {"file_path": f"{SHOP}/src/cart.py"}).edit(f"{SHOP}/src/minicart.py", "x", "y")
    log.call("pytest -x", "/b/t.py:9: error: tax is off by 70", 1).call("pytest", "Error: other", 1)
    log = lore.claude(cwd=f"{SHOP}/.claude/worktrees/try", start=day(4)).prompt("Again")
    log.tool("Bash", {"command": "pytest", "workdir": "src"}).call("pytest -x")
    log.tool("Edit", {"file_path": f"{log.cwd}/src/cart.py", "old_string": "q", "new_string": "r"}, "No", failed=True)
    lore.claude(cwd="/home/dev/blog", start=day(5)).prompt("Build").call("make").edit(
        "/home/dev/blog/src/cart.py", "1", "2"
    )
    lore.sync()
    return lore


def items(lore, name, window=WINDOW, **filters):
    request = {"format": "threadshare-insights-recipe-request@v1", "window": window, "filters": filters}
    return lore.insights("recipe", name, request=request)["items"]


def test_failures_group_across_sessions_and_agents_and_say_whether_they_passed_since(shop):
    found = items(shop, "recurring-failures@1")
    assert [(i["kind"], i["command"], i["failureCount"], i["providers"], i["passedSince"]) for i in found] == [
        # It passed only in another folder.
        ("error", "pytest -x", "2", ["claude", "codex"], False),
        ("command", "pytest", "2", ["claude", "codex"], True),
        # It passed only in another project.
        ("command", "make", "2", ["codex"], False),
    ]
    assert {tuple(item["projects"]) for item in found} == {(SHOP,)}
    assert [found[1][key][:10] for key in ("firstFailedAt", "lastFailedAt")] == ["2026-03-01", "2026-03-03"]
    assert found[1]["lastPass"]["observedAt"].startswith("2026-03-04")
    assert [item["kind"] for item in items(shop, "recurring-failures", by="error")] == ["error"]
    early = WINDOW | {"before": "2026-03-03T00:00:00.000Z"}
    assert [item["command"] for item in items(shop, "recurring-failures", early)] == ["make"]


def test_a_file_s_history_spans_its_worktrees(shop):
    found = items(shop, "file-history@1", path=f"{SHOP}/src/cart.py")
    assert [(i["action"], i["state"], i["prompt"], i["diff"] and i["diff"]["text"]) for i in found] == [
        ("edit", "failed", "Again", "@@\n-q\n+r"),
        ("read", "completed", "Look", None),
        ("edit", "completed", "Round it", "@@\n-b\n+c"),
        ("edit", "completed", "Add tax", "@@\n-a\n+b"),
    ]
    request = {"format": "threadshare-insights-evidence-request@v2", "include": ["payload"]}
    assert "+b" in shop.insights("evidence", request=request | {"target": found[3]["source"]["evidence"]})["content"]


def test_a_relative_path_fits_the_end_of_a_full_one(shop):
    assert len(items(shop, "file-history", path="cart.py")) == 5
    assert len(items(shop, "file-history", path="./src/cart.py", actions=["read"])) == 1
    newest = shop.json("recipe", "file-history", "src/cart.py", "--project", SHOP, "--limit", 1, "--json")
    assert (newest["totalItemCount"], [item["prompt"] for item in newest["items"]]) == ("4", ["Again"])
    assert "needs a file" in shop.run("recipe", "file-history", status=1).stderr


def test_cost_groups_worktrees_and_subfolders_under_their_project(shop):
    rows = shop.json("cost", "--by", "project", "--json")["rows"]
    assert [row["key"] for row in rows] == [SHOP, "/home/dev/blog"]
    assert shop.json("cost", "--by", "project", "--project", WORKTREE, "--json")["rows"] == rows[:1]
    shop.run("cost", "--project", "/nowhere", status=3)
