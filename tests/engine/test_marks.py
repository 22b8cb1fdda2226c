"""Stars, tags and titles."""

import pytest
from harness import Lore


def listed(lore, *options):
    return [
        (one["title"], one["starred"], one["tags"])
        for one in lore.json("list", "--json", *options, status=None)["sessions"]
    ]


@pytest.fixture
def marked(lore):
    one, other = (lore.claude().prompt(f"Fix the pool of {name}").answer("Done.") for name in ("orders", "users"))
    lore.sync()
    lore.run("star", one.id)
    lore.run("tag", one.id, "#Billing, 事故", "billing")
    lore.run("tag", other.id, "billing")
    lore.run("rename", one.id, "The", "wombat\x1b[31m incident")
    return one


def test_marks_show_and_filter(lore, marked):
    wanted = [("The wombat incident", True, ["billing", "事故"])]
    assert listed(lore, "--starred") == listed(lore, "--tag", "BILLING", "--tag", "事故") == wanted
    assert listed(lore, "--q", "wombat") == wanted and listed(lore, "--tag", "other") == []
    assert "★ #billing #事故 The wombat incident" in lore.run("list").stdout
    assert [hit["title"] for hit in lore.search("pool", "--starred")] == ["The wombat incident"]
    assert lore.json("search", "wombat", "--json")["hits"][0]["session"] == f"claude-code:{marked.id}"
    assert lore.json("tag", "--json")["tags"] == [{"tag": "billing", "sessions": 2}, {"tag": "事故", "sessions": 1}]
    assert lore.json("cost", "--json", "--tag", "事故")["total"]["responses"] == 1

    lore.run("star", marked.id, "--remove")
    lore.run("tag", marked.id, "Billing", "--remove")
    left = lore.json("rename", marked.id, "--remove", "--json")
    assert (left["title"], left["starred"], left["tags"]) == ("Fix the pool of orders", False, ["事故"])


def test_marks_outlast_a_reindex_a_reset_and_a_damaged_line(lore, marked):
    before = listed(lore)
    with lore.places.marks.open("ab") as file:
        file.write(b'{"session": 7}\n{"torn')
    lore.run("reindex")
    assert listed(lore) == before
    lore.run("reset")
    lore.sync()
    lore.run("star", marked.id)
    assert listed(lore) == before


def test_backups_merge_marks_and_the_latest_change_holds(lore, marked, tmp_path):
    other = Lore(tmp_path / "other", tmp_path / "other-state")
    lore.run("backup", tmp_path / "one")
    other.run("import", tmp_path / "one")
    assert listed(other) == listed(lore)
    other.run("star", marked.id, "--remove")
    other.run("tag", marked.id, "laptop")
    other.run("import", tmp_path / "one")
    assert listed(other, "--tag", "laptop") == [("The wombat incident", False, ["billing", "laptop", "事故"])]


def test_overlong_marks_are_refused(lore, marked):
    assert "40 characters" in lore.run("tag", marked.id, "x" * 41, status=1).stderr
    assert "200 characters" in lore.run("rename", marked.id, "x" * 201, status=1).stderr
    assert "either a title" in lore.run("rename", marked.id, " ", status=1).stderr
