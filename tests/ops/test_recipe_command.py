"""`backlore recipe` and `backlore fields`, as people use them."""

import re

import pytest
from harness import Lore

from backlore.engine.compat.insights.recipes.run import RECIPES
from backlore.engine.query.registry import RESOURCES


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    lore = Lore(folder / "home", folder / "state")
    for day, cwd in (("02", "/work/shop"), ("03", "/work/shop"), ("10", "/work/blog")):
        log = lore.claude(id=f"{day}abcdef-0000-4000-8000-000000000000", cwd=cwd, start=f"2026-03-{day}T09:00:00Z")
        log.prompt("fix \x1b]0;owned\x07the cart").call("make \x1b[31mtest", "ValueError: no cart", 1)
        log.edit(f"{cwd}/cart.py", "x", "y").call("make \x1b[31mtest", "ok").answer("Done.")
    lore.sync()
    return lore


def rows(done):
    return [re.split(r" {2,}", line.strip()) for line in done.stdout.partition("\n\n")[0].splitlines()[1:]]


def test_alone_it_lists_every_question_without_a_store(lore):
    assert dict(rows(lore.run("recipe"))) == {r.name.removesuffix("@1"): r.question for r in RECIPES.values()}


@pytest.mark.parametrize("name", RECIPES)
def test_a_table_has_names_and_no_keys_or_escapes(shop, name):
    more = {
        "session-timeline@1": ["--session", "02ab"],
        "activity-shifts@1": ["--until", "2026-03-15"],
        "solution-recall@1": ["cart"],
        "fix-recall@1": ["ValueError: no cart"],
        "file-history@1": ["cart.py"],
    }
    done = shop.run("recipe", name, *more.get(name, []))
    assert rows(done)
    assert not re.search("[0-9a-f]{40}|\x1b", done.stdout)


def test_filters_narrow_every_figure(shop):
    weeks = ("recipe", "activity-shifts", "--since", "2026-03-04", "--until", "2026-03-10")
    assert rows(shop.run(*weeks, "--project", "shop")) == [
        ["2026-03-02", "2", "2", "6", "1", "0", "80"],
        ["2026-03-09", "0", "0", "0", "0", "0", "0"],
    ]
    [chain] = rows(shop.run("recipe", "Failure_Chains", "--project", "blog", "--agent", "claude-code"))
    assert chain == ["resolved", "1", "2026-03-10 09:00", "claude-code:10abcdef #1", "Bash", "make test"]
    assert shop.json("recipe", "failure-chains", "--since", "2026-03-03", "--json")["totalItemCount"] == "2"
    assert "Showing 1 of 3" in shop.run("recipe", "failure-chains", "--limit", "1").stdout
    assert "found nothing" in shop.run("recipe", "failure-chains", "--agent", "codex", status=3).stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["nonsense"], "failure-chains"),
        (["session-timeline"], "--session"),
        (["solution-recall"], "words"),
        (["token-hotspots", "--by", "day"], "--by"),
        (["activity-shifts", "--by", "hour"], "day or week"),
    ],
)
def test_a_mistake_is_named(shop, arguments, named):
    assert named in shop.run("recipe", *arguments, status=1).stderr


def test_fields_prints_the_registry(lore):
    described = lore.json("fields", "--json")
    assert list(described) == list(RESOURCES)
    assert "effectiveAt" not in [field["name"] for field in described["event"]]
    text = lore.run("fields", "turns").stdout
    assert re.search(r"turn\.closure +enum +SFGO .*hard-sealed, quiescent, open.*turn-closure@1", text)
    assert "file.action" not in text
    assert "capability-use" in lore.run("fields", "tools", status=1).stderr
