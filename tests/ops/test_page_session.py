"""A session on the page. All tests share one store, in which each has its own sessions."""

import json
import re
import shutil

import pytest
from browsing import CHROMIUM, chromium, visiting
from harness import SAMPLES, Lore
from playwright.sync_api import expect
from serving import serving

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)
CART = "claude-code:06d2b2bb"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
REJECTED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nKeep it"
PRINTED = "\x1b[32mgreen\x1b[0m \x1b]8;;https://h\x07link\x1b]8;;\x07\n10%\r50%\r100%\nab\bc"


@pytest.fixture(scope="module")
def lore(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    shutil.copytree(SAMPLES / "home", folder / "home")
    return Lore(folder / "home", folder / "state")


@pytest.fixture(scope="module")
def logs(lore):
    logs = {name: lore.claude(cwd=f"/home/dev/{name}") for name in ("long", "odd", "live", "gone", "marked")}
    for n in range(1, 451):
        logs["long"].prompt(f"Question {n}.").call(f"echo {n}", "a needle" * (n <= 350)).answer(f"Answer {n}.")
    odd = logs["odd"].prompt([{"type": "text", "text": "Like this"}, IMAGE, IMAGE]).answer("\n\n")
    odd.tool("Read", {"file_path": "/a.png"}, [IMAGE]).call("echo \u202egnp.exe", PRINTED)
    odd.tool("Edit", {"file_path": "a.py", "old_string": "a", "new_string": "b"}, REJECTED, failed=True)
    odd.tool("Grep", {"pattern": "x"}, "<tool_use_error>No such path</tool_use_error>", failed=True)
    odd.call("pytest 2>&1 | tail", "FAILED tests/test_a.py::test_a - assert 1 == 2\n1 failed in 0.1s")
    odd.prompt("<bash-input>git status</bash-input>")
    odd.prompt("<bash-stdout>clean</bash-stdout><bash-stderr>warned</bash-stderr>")
    odd.row("assistant", message={"content": [{"type": "text", "text": "529 Overloaded"}]}, isApiErrorMessage=True)
    odd.prompt("pasted\n" * 40).call("sleep 9", exit_code=None)
    for name in ("live", "gone", "marked"):
        logs[name].prompt("Start the pump").call("make")
    lore.sync()
    return logs


@pytest.fixture(scope="module")
def opening(lore, logs):
    with chromium() as browser, serving(lore) as server:

        def session(name, query="", **options):
            id_ = logs[name].id if name in logs else name
            return visiting(browser, server, f"session?id={id_}{query}", **options)

        session.server = server
        yield session


def scroll_to(page, text):
    page.get_by_text(text, exact=True).last.evaluate("node => node.closest('.item').scrollIntoView()")


def test_the_place_outlasts_a_reload_and_back_and_a_link_works_twice(opening):
    with opening("long", "&side=prompts") as page:
        place, row = page.locator(".item", has_text="Answer 25."), page.locator(".prompt-row", has_text="Question 3.")
        scroll_to(page, "Answer 25.")
        expect(page).to_have_url(re.compile("top="))
        top = place.bounding_box()["y"]
        page.reload()
        expect(place).to_be_in_viewport()
        assert place.bounding_box()["y"] == pytest.approx(top, abs=2)
        for _ in ("first", "second"):
            row.click()
            expect(page.locator(".item.selected", has_text="Question 3.")).to_be_in_viewport()
            scroll_to(page, "Answer 25.")
            expect(page).to_have_url(re.compile("top="))
        page.get_by_role("link", name="Board").click()
        expect(place).to_have_count(0)
        page.go_back()
        expect(place).to_be_in_viewport()


def test_the_lists_of_prompts_and_of_what_is_found_are_whole(opening):
    with opening("long") as page:
        page.get_by_role("button", name="450 prompts").click()
        for count in (200, 400):
            expect(page.locator(".prompt-row")).to_have_count(count)
            page.locator(".side-list").evaluate("list => list.scrollTo(0, list.scrollHeight)")
        expect(page.locator(".prompt-row")).to_have_count(450)
        page.get_by_label("Find in this session").fill("EEDL")
        expect(page.locator(".side-list h2")).to_have_text("350 hits")
        expect(page.locator(".found-row")).to_have_count(350)
        page.keyboard.press("Enter")
        expect(page.locator(".item.selected .gist")).to_have_text("echo 1")
        page.locator(".found-row").last.click()
        expect(page.locator(".item.selected .gist")).to_have_text("echo 350")
        expect(page.locator(".item.selected mark")).to_be_in_viewport()
        page.get_by_role("button", name="450 calls").click()
        expect(page.locator(".item mark")).to_have_count(0)
        expect(page.locator(".item.selected .gist")).to_have_text("echo 350")
        expect(page.locator(".call-row[aria-current=true]")).to_contain_text("echo 350")


def test_find_and_an_open_run_of_work_follow_a_live_session(opening, lore, logs):
    with opening("live", "&view=talk&find=pump") as page:
        expect(page.locator(".side-list h2")).to_have_text("1 hit")
        page.locator(".run > summary", has_text="1 call").click()
        expect(page.locator(".run .use")).to_have_count(1)
        logs["live"].edit("/home/dev/live/a.py", "a", "b").call("pump", "", 2).answer("Done")
        lore.sync()
        expect(page.locator(".run > summary")).to_have_text("3 calls, 1 file changed, 1 failed")
        expect(page.locator(".run .use")).to_have_count(3)
        expect(page.locator(".side-list h2")).to_have_text("2 hits")


def test_each_item_shows_what_happened(opening):
    with opening("odd") as page:

        def unfolded(text):
            (item := page.locator(".item", has_text=text).first).locator("summary").first.click()
            return item.locator("pre").last

        expect(page.locator(".prompt .verbatim").first).to_have_text("Like this\n[2 images]")
        expect(page.locator(".item.answer")).to_have_count(0)
        expect(unfolded("a.png")).to_have_text("[image]")
        expect(unfolded("echo gnp.exe")).to_have_text("green link\n100%\nac")
        expect(unfolded("Grep")).to_have_text("No such path")
        expect(page.locator(".badge.unfinished")).to_have_text(["rejected", "no result"])
        expect(page.locator(".use", has_text="rejected")).to_contain_text("not applied")
        expect(page.locator(".diff")).to_have_count(0)
        expect(page.locator(".call:has(.cancelled) + .prompt")).to_contain_text("Keep it")
        expect(page.locator(".item.shell")).to_contain_text("You rangit status")
        expect(page.locator(".item.shell-output")).to_have_text("Outputclean warned")
        expect(page.locator(".item.api-error")).to_have_text("API error529 Overloaded")
        page.get_by_role("button", name="Show the rest").click()
        expect(page.locator(".folded")).to_have_count(0)
        page.get_by_role("button", name="2 failed").click()
        expect(page.locator(".call-row")).to_have_count(2)
        expect(page.locator(".use.failed")).to_have_count(2)


def test_show_and_export_tell_the_same(lore, logs):
    for command in (["show", "--full"], ["export"]):
        text = lore.run(*command, logs["odd"].id).stdout
        told = ["2 images", "green link", "100%", "rejected", "not applied", "no result", "You ran", "API error"]
        assert [words for words in told if words not in text] == []
        assert [words for words in ("50%", "tool_use_error", "bash-std", "\u202e", "Agent") if words in text] == []


def test_the_conversation_folds_the_work_and_a_failure_tells_its_episode(opening):
    with opening(CART) as page:
        page.get_by_role("button", name="Conversation").click()
        expect(page.locator(".run > summary").first).to_contain_text(re.compile(r"^\d+ calls?"))
        expect(page.locator(".use")).to_have_count(0)
        page.keyboard.press("f")
        stages = page.locator(".run .selected .session-episode .part")
        expect(stages).to_contain_text(
            [re.compile(text, re.S) for text in ("Failure.*47 != 37", "Cure.*cart.py.*- discount", "Pass.*test_cart")]
        )
        page.reload()
        stages.last.get_by_role("link").click()
        expect(page.locator(".item.selected .use.completed")).to_contain_text("test_cart")
        page.keyboard.press("v")
        expect(page.locator(".run")).to_have_count(0)
        page.locator(".files a").click()
        expect(page).to_have_url(re.compile("insights\\?tab=files&file=/home/dev/work/shop-api/.*cart.py"))


@pytest.mark.parametrize("fork", ["codex:01a2ae3f-1fca", "opencode:ses_d51c66cf9"])
def test_a_fork_and_its_parent_lead_to_each_other(opening, fork):
    with opening(fork) as page:
        expect(page.locator(".origin")).to_contain_text("Forked from")
        page.locator(".divider.fork a").click()
        expect(page.locator(".divider.fork", has_text="Forked here as")).to_be_in_viewport()
        page.get_by_role("button", name="1 fork").click()
        page.locator(".relative-row").click()
        expect(page).to_have_url(re.compile(fork))


def test_copied_history_is_found_and_a_codex_task_is_read(opening):
    server, fork = opening.server, "opencode:ses_d51c66cf9"
    copied = server.get("/api/transcript", id=fork)["items"][0]
    assert "copied" in copied["flags"]
    assert server.get("/api/session/find", id=fork, text=copied["text"])["hits"][0]["position"] == copied["position"]
    assert server.get("/api/outline", id="01a2ae3f-7ded")["prompts"][0]["text"] == "Count the TODO markers in src."


def test_a_session_is_starred_tagged_and_renamed(opening, lore, logs):
    with opening("marked", refusals=1) as page:
        page.get_by_role("button", name="Star", exact=True).click()
        expect(page.locator(".star")).to_have_attribute("aria-pressed", "true")
        page.keyboard.press("#")
        page.keyboard.type("x" * 41 + "\n")
        expect(page.locator(".toast")).to_contain_text("40 characters at most")
        page.get_by_label("Tags").fill("<b>pump, 水")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Remove the tag 水").click()
        expect(page.locator(".chips a")).to_have_text(["#<b>pump"])
        for typed, key, title in (
            ("No", "Escape", "Start the pump"),
            ("Pump", "Enter", "Pump"),
            ("", "Enter", "Start the pump"),
        ):
            page.get_by_role("button", name="Rename").click()
            page.get_by_label("Title").fill(typed)
            page.keyboard.press(key)
            expect(page.get_by_role("heading", level=1)).to_have_text(title)
    assert logs["marked"].id in json.dumps(lore.json("list", "--starred", "--tag", "<b>pump", "--json"))


def test_a_session_without_its_log_is_restored_first_or_continued_elsewhere(opening, lore, logs):
    logs["gone"].path.unlink()
    before = set(lore.home.glob(".codex/sessions/**/*.jsonl"))
    with opening("gone") as page:
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("dialog pre")).to_contain_text(["backlore restore claude-code:", "claude --resume"])
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Continue in…").click()
        page.get_by_role("button", name="Continue in Codex").dblclick()
        expect(page.locator("dialog pre")).to_contain_text("codex resume")
    [written] = set(lore.home.glob(".codex/sessions/**/*.jsonl")) - before
    assert "Start the pump" in written.read_text("utf-8")
