"""The board in a browser, and the routes that the page writes through."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from browsing import CHROMIUM, chromium, visiting
from harness import Lore
from playwright.sync_api import expect
from serving import HUB, serving

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)
HANDOFF = {"id": "old", "kind": "handoff", "title": "Finish the migration"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    lore = Lore(folder / "home", folder / "state")
    lore.claude(id="aaaa", cwd=str(lore.home / "shop")).prompt("Fix the cart").answer("Half done.")
    lore.sync()
    lore.places.hub.mkdir(exist_ok=True)
    return lore


@pytest.fixture(scope="module")
def server(world):
    with serving(world) as running:
        yield running


@pytest.fixture
def board(world):
    """An empty board, and a function that fills it and returns all that it holds."""
    world.places.board.write_text("")

    def holding(*entries):
        with world.places.board.open("a") as file:
            file.writelines(f"{json.dumps(entry)}\n" for entry in entries)
        return list(map(json.loads, world.places.board.read_text("utf-8").splitlines()))

    return holding


def open_titles(server, **query):
    return [entry["title"] for entry in server.get("/api/handoffs", **query)]


def test_every_entry_is_reached_and_an_old_hand_off_is_closed_and_reopened(browser, server, board):
    board(HANDOFF, *({"id": f"n{n}", "title": f"Note {n}"} for n in range(520)))
    with visiting(browser, server, "board?entry=old") as page:
        linked = page.locator(".linked .entry")
        for button, state, titles in (("Close", "closed", []), ("Reopen", "open", [HANDOFF["title"]])):
            linked.get_by_role("button", name=button).dblclick()
            expect(linked.locator(".openness")).to_have_text(state)
            assert open_titles(server) == titles
        assert len(board()) == 523
        assert "closedBy" not in server.get(f"{HUB}/shared", kind="handoff")["entries"][0]

        for shown in (30, 90, 270, 470):
            expect(page.locator("a.more")).to_have_text(f"Show more ({523 - shown} left)")
            page.locator("a.more").press("Enter")
            expect(page.locator(".cards .entry").nth(shown)).to_be_focused()
        assert len(set(page.locator(".entry h3").all_text_contents())) == page.locator(".entry").count() == 523
        expect(page.locator("a.more, .linked")).to_have_count(0)


def test_the_open_hand_offs_are_listed_alone(browser, server, board):
    board(*({"id": f"h{n}", "kind": "handoff", "title": f"Task {n}"} for n in range(15)), {"title": "x", "refs": "h3"})
    assert (len(open_titles(server)), len(open_titles(server, limit=99))) == (12, 14)
    with visiting(browser, server, "board?kind=handoff&open=1") as page:
        expect(page.locator(".entries h2")).to_have_text("14 open hand-offs")
        expect(page.locator(".entry")).to_have_count(14)
        page.get_by_label("Open only").uncheck()
        expect(page.locator(".entry")).to_have_count(15)


def test_an_abandoned_follow_up_closes_nothing_and_drafts_are_kept(browser, server, board):
    board(HANDOFF)
    with visiting(browser, server, "board") as page:
        form, handoff = page.locator("aside form"), page.locator(".entry", has_text="Hand-off")
        page.get_by_role("button", name="Follow up").click()
        page.keyboard.type("Half")
        board({"title": "From an agent"})
        expect(page.locator(".entry")).to_have_count(2)
        page.keyboard.type(" done")
        form.get_by_label("Title").fill("Unrelated")
        form.get_by_label("Kind").select_option("task")
        page.get_by_role("link", name="Home").click()
        page.go_back()
        page.reload()
        form.get_by_role("button", name="Add to the board").dblclick()
        expect(page.locator(".entry.selected h3")).to_have_text("Unrelated")
        assert [(entry["kind"], entry["refs"]) for entry in board()[2:]] == [("task", [])]
        expect(form.get_by_label("Title")).to_have_value("")

        handoff.get_by_role("button", name="Follow up (draft)").click()
        expect(handoff.get_by_label("Body")).to_have_value("Half done")
        handoff.get_by_label("Close the hand-off").uncheck()
        handoff.get_by_role("button", name="Add the follow-up").click()
        expect(page.locator(".entry.selected h3")).to_have_text("Re: Finish the migration")
        assert open_titles(server) == [HANDOFF["title"]]


def test_an_overlong_entry_is_refused_in_english_and_stays_in_the_form(browser, server, board):
    with visiting(browser, server, "board", refusals=2) as page:
        for characters, cause in ((20_001, "The body has 20,001 characters"), (90_000, "larger than 256 KB")):
            page.get_by_label("Body").fill("长" * characters)
            expect(page.locator("form .hint.bad")).to_have_text(f"{characters:,} of 20,000 characters")
            page.get_by_role("button", name="Add to the board").click()
            expect(page.get_by_role("alert")).to_contain_text(cause)
            assert len(page.get_by_label("Body").input_value()) == characters
    for body, query, cause in (
        ({}, {}, "needs a title or a body"),
        (b"{", {}, "not JSON"),
        ({"title": "t", "kind": "idea"}, {}, "not a kind"),
        ({"title": "t", "tags": "x" * 41}, {}, "tags do not fit"),
        ({"title": "t"}, {"follows": "nothing"}, "no entry 'nothing'"),
    ):
        assert cause in server.request("POST", "/api/board", body, **query).json()["error"]["message"]
    assert board() == []


def test_a_hand_off_that_is_sent_twice_is_written_once(server, board):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: server.request("POST", "/api/handoff", id="aaaa").json(), range(4)))
    assert {reply["id"] for reply in replies} == {entry["id"] for entry in board()}
    assert len(board()) == 1


def test_words_match_in_any_order_a_tag_matches_whole_and_a_worktree_is_its_project(browser, server, board, world):
    shop, beside = world.home / "shop", world.home / "shop-hotfix"
    beside.mkdir()
    (beside / ".git").write_text(f"gitdir: {shop}/.git/worktrees/shop-hotfix\n")
    board(
        {"title": "Retry with jitter", "tags": ["db"], "cwd": f"{shop}/.claude/worktrees/one"},
        {"title": "Drop mongodb", "tags": ["mongodb"], "cwd": str(beside)},
        {"title": "Elsewhere", "cwd": "/work/other"},
    )
    with visiting(browser, server, f"board?project={shop}") as page:
        titles = page.locator(".entry h3")
        expect(titles).to_have_text(["Drop mongodb", "Retry with jitter"])
        expect(page.locator(".entry .facts a[title]")).to_have_text(["shop", "shop"])
        page.get_by_role("link", name="#db").click()
        expect(titles).to_have_text(["Retry with jitter"])
        page.get_by_role("link", name="#db ×").click()
        expect(titles).to_have_count(2)
        page.get_by_placeholder("Search the board").fill("jitter ret")
        expect(page.locator(".entry mark")).to_have_text(["Ret", "jitter"])
    assert server.get(f"{HUB}/shared", q="jitter ret")["total"] == 0
