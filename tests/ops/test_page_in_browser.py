import json
import re
from contextlib import closing

import pytest
import ssh
from browsing import CHROMIUM, chromium, visiting
from logs import ClaudeLog
from playwright.sync_api import expect
from serving import HUB, serving

from backlore.engine.store.layout import clear_progress, write_progress
from backlore.schemas.sources import WINDOW_BYTES
from backlore.schemas.sync import Progress

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)
CART = "claude-code:06d2b2bb"
MARKUP = '<img src="https://evil.invalid/x" onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server(samples):
    with serving(samples) as running:
        yield running


def search_box(page):
    return page.get_by_role("search").get_by_role("searchbox")


def test_a_tool_output_is_found_as_it_is_typed_and_opens_at_the_hit(browser, server):
    with visiting(browser, server) as page:
        expect(page.locator(".project h3", has_text="shop-api").first).to_be_visible()
        assert "token" not in page.url
        page.keyboard.press("Control+k")
        page.keyboard.type("order_lines lock")
        expect(page.locator(".hit-row").first.locator("mark")).to_have_text(["order_lines", "locked"])
        page.get_by_label("agent").select_option("codex")
        page.get_by_role("link", name="Errors").click()
        expect(page.locator(".hit-group .agent:not([data-agent=codex]), .place:not([data-place=error])")).to_have_count(
            0
        )
        expect(page.locator("[aria-busy]")).to_have_count(0)
        search_box(page).press("ArrowDown")
        page.keyboard.press("Enter")
        for _ in ("opened", "reloaded"):
            expect(page.locator(".item.selected pre mark", has_text="order_lines").first).to_be_in_viewport()
            expect(page.locator(".sidebar .hit-row[aria-current=true]")).to_have_count(1)
            page.reload()
        page.go_back()
        expect(search_box(page)).to_have_value("order_lines lock")
        search_box(page).fill("zzyzx")
        expect(page.locator(".state")).to_contain_text(re.compile("Nothing matches.*Searched error of .* sessions"))
    assert "mounted" in [beacon["stage"] for beacon in server.get(f"{HUB}/stats")["client"]["beacons"]]


def test_a_chinese_word_is_found_in_a_narrow_window(browser, server):
    with visiting(browser, server, viewport={"width": 380, "height": 700}, color_scheme="dark") as page:
        search_box(page).fill("文档目录")
        page.locator(".hit-row", has=page.locator("mark", has_text="文档目录")).first.click()
        expect(page.locator(".item.selected mark").first).to_have_text("文档目录")
        assert page.evaluate("[...document.querySelectorAll('html, .scroller')].every(n => n.scrollWidth <= 380)")


def test_a_failure_leads_to_its_pass(browser, server):
    with visiting(browser, server, f"session?id={CART}") as page:
        failed = page.locator(".use.failed")
        expect(failed.locator(".badge.bad")).to_have_text(["exit 1", "exit 3", "exit 3"])
        expect(failed.first.locator(".error-line")).to_have_text("AssertionError: 47 != 37")
        expect(page.locator(".diff .line")).to_have_text(["+ discount", "- discount"])
        expect(page.locator(".diff .changed")).to_have_text(["+", "-"])
        page.get_by_role("link", name="passed later").click()
        expect(page.locator(".item.selected .use.completed")).to_contain_text(re.compile("tests.test_cart.*OK", re.S))
        page.keyboard.press("f")
        expect(page.locator(".item.selected")).to_contain_text("migrate.sh")
        page.keyboard.press("K")
        expect(page.locator(".item.selected")).to_contain_text("The cart test is red")
        page.keyboard.press("c")
        expect(page.locator(".toast")).to_contain_text("Copied")
        assert "claude --resume 06d2b2bb-" in page.evaluate("navigator.clipboard.readText()")
        page.get_by_role("button", name="Export").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Markdown").click()
        assert "47 != 37" in download.value.path().read_text("utf-8")


def test_sub_agents_open_inside_their_parent(browser, server):
    with visiting(browser, server, "session?id=claude-code:6661d505") as page:
        expect(page.locator("details.subagent > summary .gist")).to_have_text(
            ["Count TODO markers", "Audit tax module"]
        )
        page.locator("details.subagent .gist").first.click()
        expect(page.locator("details.subagent .prompt")).to_contain_text("Count the TODO markers in src.")


def test_every_figure_of_insights_leads_to_a_session(browser, server):
    with visiting(browser, server, "insights") as page:
        page.locator("a.column").last.click()
        expect(page.locator("[name=since]")).to_have_value("2026-12-25")
        for tab, evidence in (
            ("Cost and tokens", ".cost-sessions a.row"),
            ("Tools and skills", ".uses a.row"),
            ("Recurring failures", ".evidence .step > a"),
            ("File history", ".evidence .step > a"),
        ):
            page.get_by_role("link", name=tab).click()
            expect(page.locator("[aria-busy]")).to_have_count(0)
            page.locator(evidence).first.click()
            expect(page.locator(".item" if tab.startswith("Cost") else ".item.selected .use").first).to_be_visible()
            page.go_back()


def test_a_missing_session_says_so(browser, server):
    with visiting(browser, server, "session?id=nothing", refusals=1) as page:
        expect(page.get_by_role("alert")).to_contain_text("session not found: nothing")


def test_the_first_sync_is_shown_and_then_a_long_session_is_followed(browser, lore):
    log = lore.claude()
    for n in range(130):
        log.prompt(f"Question {n}").answer(f"Answer {n}")
    progress = Progress(phase="indexing", planned=8, committed=2, bytes_processed=1_000_000, bytes_total=4_000_000)
    write_progress(lore.places, progress)
    with serving(lore) as server, visiting(browser, server) as page:
        expect(page.locator(".first-sync")).to_contain_text("2 of 8 sessions · 1 MB of 4 MB")
        clear_progress(lore.places)
        lore.sync()
        page.locator(".session-row").click()
        expect(page.locator(".item")).to_have_count(100)
        page.locator(".item").last.scroll_into_view_if_needed()
        expect(page.locator(".item")).to_have_count(200)
        page.keyboard.press("G")
        expect(page.get_by_text("Answer 129")).to_be_in_viewport()

        log.prompt("One more").call("make check", exit_code=None)
        pending = json.loads(log.path.read_text().splitlines()[-1])["message"]["content"][0]["id"]
        lore.sync()
        expect(page.locator(".item").last).to_contain_text("make check")
        log.prompt([{"type": "tool_result", "tool_use_id": pending, "content": "Exit code 2", "is_error": True}])
        log.answer("It **arrived**")
        lore.sync()
        expect(page.locator(".item").last.locator("strong", has_text="arrived")).to_be_in_viewport()
        expect(page.locator(".use .badge")).to_have_text(["exit 2"])


def test_hits_are_brought_into_sight_wherever_they_lie(browser, lore):
    lines = "".join(f"line {n}\n" for n in range(30_000))
    log = lore.claude().prompt(f"{lines[:2000]} pasted-needle").call("make", f"{lines} far-needle")
    log.edit("/home/dev/shop/cart.py", "a", f"{lines[:400]} edited-needle")
    lore.sync()
    with serving(lore) as server, visiting(browser, server) as page:
        for word in ("pasted-needle", "edited-needle", "updated", "far-needle"):
            search_box(page).fill(word)
            page.locator(".listing .hit-row", has_text=word).click()
            expect(page.locator(".item.selected mark", has_text=word).first).to_be_in_viewport()
        page.get_by_role("button", name="characters before").click()
        expect(page.locator(".item.selected pre").last).to_contain_text("line 0")


def test_the_prompts_of_a_long_session_are_listed_and_follow_the_reader(browser, lore):
    log = lore.claude()
    for n in range(1, 251):
        log.prompt(f"Question {n}.").call("make", "", exit_code=2 * (n == 150))
    lore.sync()
    with serving(lore) as server, visiting(browser, server, f"session?id={log.id}") as page:
        current = page.locator(".prompt-row[aria-current=true]")
        page.get_by_role("button", name="250 prompts").click()
        expect(current).to_contain_text("Question 1.")
        page.locator(".prompt-row", has=page.locator(".badge.bad")).click()
        expect(page.locator(".item.selected")).to_contain_text("Question 150.")
        page.get_by_role("button", name="End").click()
        expect(page.locator(".item").last).to_be_in_viewport()
        page.locator(".prompt-row", has_text="Question 250.").click()
        for _ in ("opened", "reloaded"):
            expect(current).to_contain_text("Question 250.")
            expect(page.locator(".item.selected")).to_contain_text("Question 250.")
            page.reload()


@pytest.mark.skipif(not ssh.SSHD, reason="there is no sshd; install the OpenSSH server")
def test_the_middle_of_a_remote_session_is_fetched_when_it_is_opened(browser, lore, tmp_path):
    with closing(ssh.Server(tmp_path / "sshd", tmp_path / "far")) as host:
        host.introduce(lore.home, "box")
        lore.configure("[remotes.box]\n")
        padding = "x " * WINDOW_BYTES
        ClaudeLog(host.home).prompt("start").call("a", padding).prompt("the middle").call("b", padding).prompt("end")
        lore.run("remote", "sync")
        with serving(lore) as server, visiting(browser, server) as page:
            expect(page.locator(".session-row .host")).to_have_text("box")
            expect(page.locator(".session-row")).to_contain_text("2 prompts")
            page.locator(".session-row").click()
            expect(page.locator(".item.prompt .verbatim")).to_have_text(["start", "the middle", "end"])
            expect(page.locator(".notice")).to_have_count(0)


def test_the_board_is_written_and_markup_stays_text_everywhere(browser, lore):
    log = lore.claude(cwd="/home/dev/<b>shop").prompt(f"😀😀 canary {MARKUP}")
    log.edit("/home/dev/<b>shop/<i>cart.py", "a", MARKUP).call(MARKUP, MARKUP, 1).call(MARKUP, MARKUP, 1)
    log.answer(f"{MARKUP}\n\n![pixel](https://evil.invalid/p.png) [run](javascript:alert(1)) [file](/etc/passwd)")
    lore.sync()

    def stays_text(selector, text):
        expect(page.locator(selector).first).to_contain_text(text)
        expect(page.locator("main :is(img, script, i:not(.swatch), a[href^=javascript], a[href^='/'])")).to_have_count(
            0
        )

    with serving(lore) as server, visiting(browser, server, "?q=canary") as page:
        expect(page.locator(".hit-row mark")).to_have_text("canary")
        stays_text(".hit-group .facts", "<b>shop")
        page.locator(".hit-row").click()
        stays_text("h1", "<img src=")
        for selector in (".prompt", ".answer", ".diff", ".use.failed"):
            stays_text(selector, MARKUP)

        page.get_by_role("button", name="Hand off").click()
        page.get_by_role("button", name="Put on the board").click()
        stays_text(".entry.selected", "<script>")
        expect(page.locator(".entry.selected .prose a").first).to_have_attribute("href", re.compile(f"{log.id}&at=\\d"))
        page.get_by_role("link", name="Home").click()
        stays_text(".handoff-row", "<img src=")
        page.locator(".handoff-row").click()
        page.get_by_role("button", name="Follow up").click()
        page.locator(".entry").get_by_label("Title").fill("<i>Done")
        page.locator(".entry").get_by_label("Body").fill(f"已完成 {MARKUP}")
        page.get_by_role("button", name="Add the follow-up").click()
        expect(page.locator(".entry")).to_have_count(2)
        stays_text(".entry.selected h3", "<i>Done")
        stays_text(".entry.selected .prose", f"已完成 {MARKUP}")
        assert server.get(f"{HUB}/shared")["entries"][0]["title"] == "<i>Done"
        assert server.get("/api/handoffs") == []
        page.get_by_role("link", name="Session: ").click()
        stays_text("h1", "canary")

        for tab, text in (("files", "<i>cart.py"), ("failures", "<script>"), ("cost", "<b>shop")):
            page.goto(f"{server.origin}/#/insights?tab={tab}")
            stays_text(".panel", text)
