"""Insights in a browser."""

import csv
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import ssh
from browsing import CHROMIUM, chromium, visiting
from harness import Lore
from logs import ClaudeLog
from playwright.sync_api import expect
from serving import serving

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)
DEEP = "src/" + "a-long-folder/" * 12 + "the_end.py"
CART = "def total(prices, discount):\n    return sum(prices) - discount\n<b>by hand</b>\n"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def write_history(lore):
    work = lore.home / "work"
    shop = work / "shop"
    shop.mkdir(parents=True)
    (shop / "cart.py").write_text(CART)
    (shop / "secret.txt").write_text("hunter2\n")
    (shop / "link.txt").symlink_to("secret.txt")
    lore.claude(cwd=str(work), start="2020-03-02T09:00:00Z").prompt("Tidy up").answer("Done.")
    middle_of_last_month = (datetime.now(UTC).replace(day=1) - timedelta(days=15)).isoformat()
    for team in ("red", "blue"):
        log = lore.claude(cwd=f"{work}/{team}/cli", start=middle_of_last_month)
        log.prompt(f"For {team}", gitBranch="main").answer("Done.").prompt("More", gitBranch=team).answer("Done.")

    old = lore.claude(cwd=str(shop), start="2020-03-03T09:00:00Z").prompt("Look around")
    for n in range(35):
        old.edit(f"{shop}/gone{n}.py", "a", "b").edit(f"{shop}/{DEEP}", f"v{n}", f"v{n + 1}")
    old.tool("Read", {"file_path": f"{shop}/secret.txt"}, "…").edit(f"{shop}/link.txt", "a", "b")
    old.tool("Edit", {"file_path": f"{shop}/secret.txt", "old_string": "a", "new_string": "b"}, "No match", failed=True)
    old.tool("Skill", {"skill": "ship"}, "Launching skill: ship")
    old.tool("Skill", {"skill": "ship"}, "<tool_use_error>Unknown skill: ship</tool_use_error>", failed=True)
    for n in range(34):
        old.call(f"./job{chr(97 + n // 2)}.sh", f"Error: the {chr(97 + n // 2) * 5} is missing", 1)

    for day in (4, 5, 6):
        log = lore.claude(cwd=str(shop), start=f"2020-03-0{day}T09:00:00Z").prompt("Subtract the discount")
        log.call("pytest 2>&1 | tail", "E   KeyError: 'wombat'\n1 failed in 0.1s")
        if day < 6:
            log.edit(f"{shop}/cart.py", "    return prices['wombat']", "    return sum(prices) - discount")
            log.call("pytest", "1 passed in 0.1s")
    return shop


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("insights")
    lore = Lore(folder / "home", folder / "state")
    lore.shop = write_history(lore)
    lore.sync()
    return lore


@pytest.fixture(scope="module")
def server(world):
    with serving(world) as running:
        yield running


def tile(page, label):
    return page.locator(".tile", has=page.locator(".label", has_text=label)).locator("b")


def tab(page, name):
    page.get_by_role("navigation", name="Insights").get_by_role("link", name=name).click()


def test_a_row_of_the_cost_opens_exactly_its_own_and_is_saved_as_csv(browser, server, world):
    with visiting(browser, server, "insights?by=project&agent=claude-code") as page:
        groups = page.locator(".cost-groups a.row")
        expect(groups).to_have_text(["shop", "blue/cli", "red/cli", "work"])
        groups.last.click()
        expect(page.locator(".cost-sessions a.row")).to_have_text(["Tidy up"])
        page.get_by_role("link", name="without the projects below it").click()
        expect(tile(page, "Sessions")).to_have_text("7")

        page.get_by_label("period").select_option("Last month")
        expect(tile(page, "Sessions")).to_have_text("2")
        page.get_by_role("link", name="Branch", exact=True).click()
        expect(page.locator(".cost-groups td.main")).to_have_text(
            ["blueblue/cli", "mainblue/cli", "mainred/cli", "redred/cli"]
        )
        with page.expect_download() as download:
            page.locator(".cost-groups").get_by_role("link", name="CSV", exact=True).click()
        printed = world.run("cost", "--by", "project,branch", "--since", "last month", "--csv").stdout
        saved = list(csv.reader(download.value.path().read_text().splitlines()))
        assert (len(saved), saved) == (5, list(csv.reader(printed.splitlines())))
        groups.nth(1).click()
        expect(tile(page, "Tokens")).to_have_text("135")


def test_a_failure_shows_its_cure_and_its_pass_as_its_badge_says(browser, server):
    with visiting(browser, server, "insights?tab=failures") as page:
        row, episodes = page.locator(".failure-row[aria-current=true]"), page.locator(".episode")
        expect(row).to_contain_text(re.compile("3×.*wombat"))
        expect(row.locator(".badge")).to_have_count(0)
        expect(episodes.first.locator("li")).to_contain_text(["wombat", "None is known", "No session shows"])
        expect(page.locator(".evidence h2").nth(1)).to_contain_text("the same cure in 2 of the newest 3 sessions")
        expect(episodes.last.locator("li")).to_contain_text(["pytest 2>&1 | tail", "- discount", "passed"])
        expect(page.locator(".uses .badge.bad")).to_have_text(["failed"] * 3)

        page.get_by_role("link", name="Show more (3 left)").press("Enter")
        expect(page.locator(".failure-row").nth(15)).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator(".uses .row")).to_have_count(2)
        expect(row).to_be_focused()
        expect(page.locator(".failure-row")).to_have_count(18)

        page.goto(f"{server.origin}/#/insights?tab=failures&until=2020-03-05")
        expect(row).to_contain_text(re.compile("2×.*wombat.*passed since"))
        page.locator("[data-stage=pass] a").click()
        expect(page.locator(".item.selected")).to_contain_text("pytest")


def test_a_failed_load_and_a_failure_behind_a_pipe_are_counted_and_listed(browser, server):
    with visiting(browser, server, "insights?tab=tools&agent=claude-code") as page:
        page.locator("tr", has_text="Bash").get_by_role("link", name="37").click()
        page.get_by_role("link", name="Show more (22 left)").click()
        expect(page.locator(".uses .badge.bad")).to_have_count(37)
        expect(page.locator(".uses .row").first).to_contain_text("| tail")
        page.get_by_role("link", name="Skills", exact=True).click()
        expect(page.locator("tbody td")).to_have_text(["ship", "", "2", "1"])
        expect(page.locator(".uses .lead")).to_have_text(["Unknown skill: shipfailed", "Look around"])


def test_files_page_keep_their_names_in_sight_and_leave_other_tabs_alone(browser, server):
    with visiting(browser, server, "insights?tab=files", viewport={"width": 390, "height": 800}) as page:
        page.get_by_role("link", name="Show more (8 left)").click()
        expect(page.locator(".file-row")).to_have_count(38)
        name = page.locator(".file-row bdi", has_text="the_end.py")
        box = name.bounding_box()
        assert box["x"] < 0 < box["x"] + box["width"] <= 390
        page.locator(".file-row", has_text="the_end.py").click()
        expect(page.get_by_text("35 reads and changes")).to_be_in_viewport()
        page.get_by_role("link", name="Show more (15 left)").click()
        expect(page.locator(".evidence .step")).to_have_count(35)
        assert page.evaluate("document.querySelector('.page').scrollWidth") <= 390
        tab(page, "Cost")
        expect(page).to_have_url(re.compile(r"insights\?tab=cost$"))


def test_a_files_lines_lead_to_their_prompts_and_no_other_file_is_shown(browser, server, world):
    with visiting(browser, server, f"insights?tab=files&file={world.shop}/cart.py") as page:
        page.get_by_role("link", name="Lines").click()
        expect(page.locator(".source-line")).to_have_text(CART.splitlines())
        expect(page.locator(".line-run:has(a) .source-line")).to_have_text(["return sum(prices) - discount"])
        page.locator(".blame").get_by_role("link", name="Subtract the discount").click()
        expect(page.locator(".item.selected")).to_contain_text("cart.py")
        page.goto(f"{server.origin}/#/insights?tab=files&show=lines&file=gone1.py")
        expect(page.locator(".evidence .state")).to_contain_text("is not on this machine any more")
    shop = world.shop
    for file in (f"{shop}/secret.txt", "secret.txt", f"{shop}/cart.py/../secret.txt", "link.txt", shop, "HEAD", "\0"):
        assert server.get("/api/files/lines", file=file).keys() == {"problem"}, file


def test_the_figures_follow_a_sync_and_keep_the_focus(browser, server, world):
    with visiting(browser, server, "insights?tab=tools&agent=codex") as page:
        expect(page.locator(".state")).to_contain_text("No tool was used here")
        log = world.codex(start="2020-01-01T09:00:00Z").prompt("Build").call("make")
        world.sync()
        page.locator(".uses .row").focus()
        log.call("make again")
        world.sync()
        expect(page.locator(".uses .gist")).to_have_text(["make again", "make"])
        expect(page.locator(".uses .row").last).to_be_focused()


@pytest.mark.skipif(not ssh.SSHD, reason="there is no sshd; install the OpenSSH server")
def test_a_host_narrows_home_and_every_tab(browser, lore, tmp_path):
    # The remote session's path names a file of this machine too.
    (twin := lore.home / "far.py").write_text("only_here = 1\n")
    with closing(ssh.Server(tmp_path / "sshd", tmp_path / "far")) as host:
        host.introduce(lore.home, "box")
        lore.configure("[remotes.box]\n")
        for log, name in ((ClaudeLog(host.home), "far"), (lore.claude(), "near")):
            log.prompt(f"Deploy {name}").edit(f"{lore.home}/{name}.py", "a", "b")
            log.call(f"./{name}.sh", f"Error: {name} is down", 1).call(f"./{name}.sh", f"Error: {name} is down", 1)
        lore.sync()
        lore.run("remote", "sync")
    with serving(lore) as server, visiting(browser, server) as page:
        rows = page.locator("main .session-row")
        expect(rows).to_have_count(2)
        for label, name in (("box", "far"), ("This machine", "near")):
            page.get_by_label("host", exact=True).select_option(label=label)
            expect(rows).to_have_text([re.compile(f"Deploy {name}")])

        page.goto(f"{server.origin}/#/insights?by=host")
        expect(page.locator(".cost-groups a.row")).to_have_text(["box", "This machine"])
        page.locator(".cost-groups").get_by_role("link", name="box").click()
        expect(page.locator(".cost-sessions tbody tr")).to_have_text([re.compile("Deploy far.*box")])
        expect(page.get_by_label("host", exact=True)).to_have_value("box")
        tab(page, "Tools")
        expect(page.locator(".uses .row")).to_have_text([re.compile("far.sh.*box")] * 2)
        tab(page, "Recurring failures")
        expect(page.locator(".failure-row")).to_have_text([re.compile("far is down")])
        tab(page, "File history")
        expect(page.locator(".file-row")).to_have_text([re.compile(f"{twin.name}.*box")])
        page.get_by_role("link", name="Lines").click()
        expect(page.locator(".evidence .state")).to_contain_text("No agent on this machine has written this file")
        page.get_by_label("host", exact=True).select_option("local")
        expect(page.locator(".file-row")).to_have_text([re.compile("near.py")])
