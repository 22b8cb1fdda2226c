"""`exclude add project`, for a repository with clones and subfolders."""

import pytest

SHOP = {"repository_url": "git@example.com:team/shop.git"}


@pytest.fixture
def shop(lore):
    lore.codex(cwd="/home/dev/shop", git=SHOP).prompt("main")
    lore.claude(cwd="/home/dev/shop/web").prompt("subfolder")
    lore.sync()
    return lore


def titles(lore):
    return sorted(session["title"] for session in lore.json("list", "--json", status=None)["sessions"])


def test_later_clones_and_subfolders_stay_out_until_the_rule_is_removed(shop):
    shop.run("exclude", "add", "project", "/home/dev/shop/web")
    shop.codex(cwd="/home/dev/clone", git=SHOP).prompt("clone")
    shop.claude(cwd="/home/dev/shop/new").prompt("new folder")
    shop.codex(cwd="/home/dev/shop/vendor", git={"repository_url": "git@example.com:other/vendor.git"}).prompt("other")
    shop.sync()
    assert titles(shop) == ["other"]
    shop.run("exclude", "remove", "project", "/home/dev/shop/web")
    assert titles(shop) == ["clone", "main", "new folder", "other", "subfolder"]


def test_a_mistyped_subfolder_erases_nothing(shop):
    assert "a part of /home/dev/shop" in shop.run("exclude", "add", "project", "/home/dev/shop/wbe", status=1).stderr
    assert titles(shop) == ["main", "subfolder"]


def test_a_branch_shows_a_repository_that_no_log_names(lore):
    for folder, branch in {"api": "main", "api/web": "main", "notes": "HEAD", "notes/old": "HEAD"}.items():
        lore.claude(cwd=f"/home/dev/{folder}").prompt("go", gitBranch=branch).answer("done")
    for folder in ("a/app", "b/app"):
        lore.codex(cwd=f"/home/dev/{folder}", git={"repository_url": "../origin.git"}).prompt("go").answer("done")
    lore.sync()
    assert len(lore.json("cost", "--by", "project", "--json")["rows"]) == 5
