import pytest
from firefox import FIREFOX, firefox
from serving import serving

pytestmark = pytest.mark.skipif(not FIREFOX, reason="Firefox is not on PATH")
ENTER = "\ue007"


def test_every_view_is_shown_without_an_error(samples, tmp_path):
    with serving(samples) as server, firefox(tmp_path) as browser:

        def shows(selector):
            browser.wait_for(selector)
            browser.wait_for("main:not(:has([aria-busy]))")
            assert browser.run("return document.querySelector('[role=alert]')?.textContent") is None

        browser.visit(server.url)
        shows(".project .session-row")
        shows(".recap-project")
        # Nested rules and light-dark() are understood.
        assert browser.run("return getComputedStyle(document.querySelector('.card')).backgroundColor").startswith(
            "rgb("
        )

        browser.type("[role=search] input", f"AssertionError{ENTER}")
        shows(".hit-row:focus mark")
        browser.type("[name=tool]", "Bash")
        browser.click("nav[aria-label=in] a[href*='in=error']")
        shows(".hit-row[href*='in=error'][href*='tool=Bash']")
        browser.click(".hit-row")
        shows(".item.selected mark")
        browser.back()
        shows(".listing .hit-row:focus")

        browser.visit(f"{server.origin}/#/board")
        shows(".board form")
        for tab in ("cost", "tools", "failures", "files"):
            browser.visit(f"{server.origin}/#/insights?tab={tab}")
            browser.wait_for(f"nav[aria-label=Insights] [aria-current=true][href*={tab}]")
            shows(".panel .row")
        assert browser.errors(server.origin) == []
