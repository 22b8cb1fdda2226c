"""Home, search and the frame, in Chromium. A test that adds to the shared store uses words and folders of its own."""

import json
import re
import signal
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import ssh
from browsing import CHROMIUM, chromium, visiting
from harness import Lore
from logs import ClaudeLog
from playwright.sync_api import expect
from serving import HUB, serving

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)
WORK, SHOP, BULK = "/home/dev/work", "/home/dev/work/shop", "/home/dev/bulk"
FAILURE = "FAILED tests/test_tax.py::test_rate - AssertionError: 19 != 7"


def minutes_ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home-page")
    lore = Lore(folder / "home", folder / "state")
    for n in range(70):
        log = lore.claude(cwd=BULK, start=f"2026-01-05T{n // 60:02}:{n % 60:02}:00Z").prompt(f"Bulk {n}: App.tsx")
        log.answer("A widget. " * (n % 7 + 1)).answer(f"The widget {n}")
    lore.claude(cwd=WORK).prompt("Look at the folder around").call("ls", "src/App.ts, and a long list of other files")
    lore.claude(cwd="/home/dev/one/cli").prompt("修复连接池超时").call("make", "widget: no rule", 2)
    lore.claude(cwd="/home/dev/two/cli").prompt("The other command line")
    lore.claude(cwd="relative/folder").prompt("A log with a relative folder")
    lore.codex(cwd=None).prompt("Nowhere in particular")
    done = lore.claude(cwd=SHOP, start=minutes_ago(6)).prompt("Mend the cart's discount", gitBranch="fix/cart")
    done.call("pytest", FAILURE.replace("tax", "cart"), 1)
    done.call("git commit -m 'Subtract the discount'", "[fix/cart 1a2b3c4] Subtract the discount\n 1 file changed")
    done.call("gh pr create --title 'Mend the cart' --body x", "https://github.com/team/shop/pull/42").answer("Done")
    tax = lore.claude(cwd=f"{SHOP}/.claude/worktrees/tax", start=minutes_ago(5))
    tax.prompt("Raise the discount's tax rate", gitBranch="tax").call("pytest", FAILURE, 1)
    helper = ClaudeLog(lore.home, id=tax.id, cwd=tax.cwd, start=minutes_ago(5))
    helper.path = tax.path.with_suffix("") / "subagents/agent-a1.jsonl"
    helper.path.parent.mkdir(parents=True)
    helper.unique = lambda kind: f"{kind}-helper-{helper.count}"
    helper.prompt("Look up the discount rules", isSidechain=True, agentId="a1")
    lore.sync()
    lore.done = done
    return lore


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server(history):
    with serving(history) as running:
        yield running


def search_box(page):
    return page.get_by_role("search").get_by_role("searchbox")


def hit_names(page):
    return page.locator(".hit-row").evaluate_all("rows => rows.map((row) => row.dataset.hit)")


def test_every_count_leads_to_that_many_rows_and_a_project_is_named(browser, server):
    for project in server.get("/api/projects", limit=100)["projects"]:
        assert server.get("/api/sessions", project=project["filter"], only=1)["total"] == project["count"]
    status, rows = server.get("/api/status"), ".listing .session-row"
    assert status["sessions"] == status["listed"] + 1
    with visiting(browser, server, "?limit=50", viewport={"width": 390, "height": 800}) as page:
        expect(page.get_by_role("link", name="Backlore", exact=True)).to_be_visible()
        expect(page.locator(".project h3", has_text="cli")).to_have_count(2)
        for name in ("No project", "one/cli", "work"):
            page.get_by_role("link", name=name, exact=True).click()
            expect(page.locator("h1")).to_have_text(name)
            expect(page.locator(rows)).to_have_count(1)
            expect(page).to_have_title(f"{name} · Backlore")
            page.go_back()
        page.go_forward()
        page.get_by_role("link", name="With the projects below it: 3").click()
        expect(page.locator(f"{rows} .project-name")).to_have_text(["shop", "shop", "work"])
        page.get_by_label("project", exact=True).select_option(label="cli (two)")
        expect(page.locator(rows)).to_contain_text(["The other command line"])
        page.get_by_role("contentinfo").get_by_role("link", name=f"{status['listed']} sessions").click()
        expect(page.locator(".listing h2")).to_contain_text(f"{status['listed']} sessions")
        page.locator(".listing .more").click()
        expect(page.locator(rows)).to_have_count(status["listed"])
        expect(page.locator(rows).nth(60)).to_be_focused()
        assert page.evaluate("document.querySelector('.page').scrollWidth <= 390")


def test_a_row_says_what_came_of_it_and_marks_and_branches_filter(browser, server, history):
    with visiting(browser, server, f"?project={SHOP}") as page:
        rows = page.locator(".session-row")
        expect(rows.locator(".outcome")).to_have_text([re.compile("^tax *still failing$"), "fix/cart1 commitPR #42"])
        expect(page.get_by_text("still failing")).to_have_attribute("title", re.compile("pytest.*19 != 7", re.S))
        history.run("star", history.done.id)
        history.run("tag", history.done.id, "<i>billing")
        expect(rows.last.get_by_role("img", name="Starred")).to_be_visible()
        expect(rows.last.locator(".tag")).to_have_text("#<i>billing")
        branch, starred = page.get_by_label("branch", exact=True), page.get_by_role("button", name="Starred")
        expect(branch.locator("option")).to_have_text(["All branches", "tax", "fix/cart"])
        for choose, title in (
            (starred.click, "Mend the cart"),
            (lambda: page.get_by_label("tag", exact=True).select_option("<i>billing"), "Mend the cart"),
            (lambda: branch.select_option("tax"), "Raise the discount"),
        ):
            choose()
            expect(rows).to_have_count(1)
            expect(rows).to_contain_text(title)
            page.go_back()
            expect(rows).to_have_count(2)


def test_the_recap_the_quota_and_the_findings_stand_beside_the_list(browser, server, history):
    limits = {"five_hour": {"used_percentage": 72, "resets_at": int(time.time()) + 9000}}
    history.run("statusline", stdin=json.dumps({"rate_limits": limits}))
    for n in range(6):
        server.request("POST", f"{HUB}/shared", {"kind": "handoff", "title": f"Task {n}", "cwd": SHOP})
    with visiting(browser, server, f"?project={SHOP}") as page:
        expect(page.locator(".quota-window").first).to_contain_text(re.compile("claude-code.*5 h.*72% used.*runs out"))
        expect(page.locator(".handoffs .more")).to_have_text("Show all 6")
        expect(page.locator(".recap")).to_contain_text(re.compile("shop.*Asked.*Done.*PR #42.*Open.*19 != 7"))
        page.locator(".recap").get_by_role("button", name="Copy").click()
        expect(page.locator(".toast")).to_contain_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == history.run("recap", "--project", SHOP).stdout
        page.get_by_role("button", name="Check-up").click()
        findings = page.locator(".finding-row")
        expect(findings).to_contain_text([one["text"] for one in history.json("doctor", "--json")["findings"][2:4]])
        expect(findings.filter(has_text="Nothing syncs by itself")).to_contain_text("backlore service install")
        page.keyboard.press("Escape")
        page.locator(".recap a", has_text="Subtract the discount").click()
        expect(page.locator(".item.selected")).to_contain_text("git commit")


def test_hits_stand_under_their_session_with_whole_words_first(browser, server, history):
    with visiting(browser, server, f"?project={SHOP}&only=1&q=discount") as page:
        groups = page.locator(".hit-group")
        expect(groups).to_have_count(2)
        expect(groups.filter(has_text="tax rate").locator(".hit-row")).to_contain_text(["tax rate", "sub-agent"])
        expect(page.locator(".footnote")).to_contain_text("of 2 sessions and 1 sub-agent")
        search_box(page).fill("zebra giraffe cart")
        expect(page.locator(".hit-group.partial > header .badge.warning")).to_have_text("partial")
        expect(page.locator(".fit").first).to_have_text("partial, without zebra, giraffe")

        page.get_by_role("link", name="Clear filters").click()
        search_box(page).fill("App.ts")
        page.keyboard.press("Enter")
        expect(page.locator(".hit-row:focus")).to_contain_text("src/App.ts,")
        expect(page.locator(".hit-group:first-of-type + .further")).to_contain_text("Longer words that begin with")
        assert hit_names(page)[:1] == [f"{hit['session']}#{hit['position']}" for hit in history.search("App.ts")]
        assert len(hit_names(page)) == 30


def test_more_hits_follow_those_read_and_back_finds_the_place(browser, server):
    with visiting(browser, server, "?q=widget") as page:
        rows = page.locator(".hit-row")
        expect(rows).to_have_count(30)
        read = hit_names(page)
        rows.last.focus()
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        expect(rows.nth(30)).to_be_focused()
        longer = hit_names(page)
        assert longer[:30] == read
        assert len(set(longer)) == len(longer) >= 90
        for _ in range(20):
            page.keyboard.press("j")
        box = rows.nth(50).bounding_box()
        page.keyboard.press("Enter")
        expect(page.locator(".item.selected")).to_be_visible()
        for come_back in (page.go_back, page.reload):
            come_back()
            expect(rows.nth(50)).to_be_focused()
            assert rows.nth(50).bounding_box() == pytest.approx(box, abs=1)
            assert hit_names(page) == longer


def test_no_filter_is_lost_or_hidden(browser, server):
    with visiting(browser, server, "?q=widget") as page:
        for name, text, place in (
            ("since", "2026-01-01", "Output"),
            ("file", "a.py", "All"),
            ("tool", "Bash", "Errors"),
        ):
            page.locator("[name=file]").fill("")
            page.locator(f"[name={name}]").fill(text)
            page.get_by_role("link", name=place, exact=True).click(delay=50)
            expect(page.locator(".segments [aria-current=true]")).to_have_text(place)
            expect(page).to_have_url(re.compile(f"{name}={text}"))
        expect(page.locator(".hit-row")).to_have_count(1)
        page.locator(".hit-row").click()
        expect(page.locator(".item.selected")).to_be_visible()
        for text, content in (("no rule", ".listing .hit-row"), ("", ".listing .session-row")):
            search_box(page).fill(text)
            expect(page.locator(content).first).to_be_visible()
            expect(page.get_by_role("searchbox", name="this tool")).to_have_value("Bash")
            expect(page.get_by_role("link", name="Errors")).to_have_attribute("aria-current", "true")
            expect(page.locator("[name=since]")).to_have_value("2026-01-01")
        page.locator("[name=until]").fill("2026-02-01")
        page.get_by_role("link", name="By time").click(delay=50)
        expect(page.locator(".listing h2")).to_contain_text("70 sessions")


def test_an_input_methods_syllables_are_not_searched_for(browser, server):
    with visiting(browser, server) as page:
        page.clock.install()
        searched, keyboard = [], page.context.new_cdp_session(page)
        page.on("request", lambda request: "/api/search" in request.url and searched.append(request.url))
        search_box(page).focus()
        for syllables in ("lian", "lian jie chi"):
            keyboard.send("Input.imeSetComposition", {"text": syllables, "selectionStart": 0, "selectionEnd": 0})
            page.clock.run_for(500)
        # These keys choose among the input method's candidates.
        for key in ("ArrowDown", "Enter"):
            keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229})
        expect(search_box(page)).to_have_value("lian jie chi")
        keyboard.send("Input.insertText", {"text": "连接池"})
        expect(page.locator(".hit-row mark")).to_have_text("连接池")
        expect(search_box(page)).to_be_focused()
        assert len(searched) == 1


def test_lists_menus_and_ages_keep_up(browser, server, history):
    log = history.claude(cwd="/home/dev/live", start=minutes_ago(2.5)).prompt("The first quokka")
    history.sync()
    with visiting(browser, server, "?q=quokka") as page:
        page.clock.install()
        page.reload()
        rows = page.locator(".hit-row")
        rows.focus()
        history.claude(cwd="/home/dev/newcomer").prompt("A quokka")
        history.sync()
        expect(rows).to_have_count(2)
        expect(page.locator(".hit-row:focus")).to_contain_text("The first quokka")
        expect(page.get_by_role("option", name="newcomer")).to_be_attached()

        # Without a status, only Enter can bring the news.
        page.route("**/api/status", lambda route: None)
        log.answer("The last quokka")
        history.sync()
        search_box(page).press("Enter")
        expect(rows).to_have_count(3)
        page.clock.fast_forward("01:00:00")
        expect(page.locator(".hit-group", has_text="The first quokka").locator("time")).to_have_text("1h ago")


def test_an_empty_store_says_to_sync_and_the_page_outlasts_its_server(browser, lore):
    log = lore.claude().prompt("A wombat")
    with serving(lore) as first, visiting(browser, first, refusals=None) as page:
        page.clock.install()
        footer = page.get_by_role("contentinfo")

        expect(page.locator(".first-sync")).to_contain_text("Run backlore sync")
        lore.sync()
        page.locator(".session-row").click()
        expect(page.locator(".item")).to_contain_text("A wombat")
        first.process.send_signal(signal.SIGSTOP)
        try:
            # The page first asks, and then runs out of patience.
            for _ in range(3):
                page.clock.fast_forward(6000)
            expect(footer).to_contain_text("If it is suspended")
        finally:
            first.process.send_signal(signal.SIGCONT)
        expect(footer).to_have_attribute("data-state", "idle")

        first.process.terminate()
        first.process.wait()
        search_box(page).fill("wombat")
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
        with serving(lore, "--port", first.port):
            expect(page.locator(".listing .hit-row")).to_have_count(1)
            expect(page.get_by_label("agent", exact=True).locator("option")).to_have_count(2)
            expect(page.get_by_label("project", exact=True)).to_be_visible()
            # A view that has no "Try again" is mended too.
            page.route("**/api/session?*", lambda route: route.abort(), times=1)
            page.goto(f"{first.origin}/#/session?id={log.id}")
            expect(page.locator(".item")).to_contain_text("A wombat")


def test_the_primary_button_keeps_its_label_under_the_pointer(browser, server):
    brightness = """(button) => ["color", "backgroundColor"].map((name) => {
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.fillStyle = getComputedStyle(button)[name];
        canvas.fillRect(0, 0, 1, 1);
        return canvas.getImageData(0, 0, 1, 1).data[1];
    })"""
    with visiting(browser, server, "board") as page:
        (button := page.locator("form button.primary")).hover()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            label, ground = button.evaluate(brightness)
            assert abs(label - ground) > 120


@pytest.mark.skipif(not ssh.SSHD, reason="there is no sshd; install the OpenSSH server")
def test_the_host_filter_narrows_lists_and_searches(browser, lore, tmp_path):
    with closing(ssh.Server(tmp_path / "sshd", tmp_path / "far")) as host:
        host.introduce(lore.home, "box")
        lore.configure("[remotes.box]\n")
        ClaudeLog(host.home).prompt("A far numbat")
        lore.claude().prompt("A near numbat")
        lore.sync()
        lore.run("remote", "sync")
    with serving(lore) as server, visiting(browser, server) as page:
        page.get_by_label("host", exact=True).select_option("box")
        expect(page.locator(".session-row .title")).to_have_text(["A far numbat"])
        search_box(page).fill("numbat")
        expect(page.locator(".hit-group .host")).to_have_text(["box"])
        page.get_by_label("host", exact=True).select_option(label="This machine")
        expect(page.locator(".hit-row .snippet")).to_have_text(["A near numbat"])
