"""The web page in Chromium: the first screen, opening the largest session, and the server's peak memory."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from measure import COMMAND, environment, main, peak_rss_mib, places, timed
from playwright.sync_api import Browser

from backlore.engine.model.sessions import select_sessions
from backlore.engine.store.archive import id_range
from backlore.engine.store.snapshot import open_snapshot

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browsing import CHROMIUM, chromium

RUNS = 5


def largest_session(state: Path) -> tuple[str, int, int]:
    """Its name, its size and its last position."""
    with open_snapshot(places(state)) as snapshot:
        id_, size = snapshot.value("SELECT id, size FROM session_details ORDER BY size DESC LIMIT 1")
        first, last = id_range(id_)
        position = snapshot.value("SELECT max(id) FROM events WHERE id BETWEEN ? AND ?", (first, last)) - first
        return select_sessions(snapshot, "s.id = ?", (id_,))[0].name, size, position


def load_seconds(browser: Browser, url: str, selector: str) -> float:
    """From an empty tab with an empty cache until the content is there."""
    with browser.new_context() as context:
        page = context.new_page()
        return timed(
            lambda: (
                page.goto(url, wait_until="commit"),
                page.wait_for_function("selector => document.querySelector(selector)", arg=selector),
            )
        )


def run(home: Path, state: Path) -> dict:
    if not CHROMIUM:
        return {"skipped": "Chromium is not on PATH"}
    name, size, last = largest_session(state)
    views = {
        "firstScreen": ("", ".session-row"),
        "search": ("?q=error", ".hit-row, .listing .state"),
        "openLargestSession": (f"session?{urlencode({'id': name})}", ".item"),
        "openItsMiddle": (f"session?{urlencode({'id': name, 'at': last // 2})}", ".item.selected"),
        **{tab: (f"insights?tab={tab}", ".panel > *") for tab in ("cost", "tools", "failures", "files")},
    }
    arguments = [COMMAND, "serve", "--port", "0", "--no-watch"]
    with subprocess.Popen(arguments, env=environment(home, state), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url, figures = server.stdout.readline().split()[-1], {"largestSessionMiB": round(size / 2**20)}
            with chromium() as browser:
                for view, (address, selector) in views.items():
                    load = partial(load_seconds, browser, f"{url}#/{address}", selector)
                    seconds = [load() for _ in range(RUNS)]
                    figures[view] = {"firstMs": round(seconds[0] * 1000), "medianMs": round(median(seconds) * 1000)}
            return figures | {"serverPeakRssMiB": peak_rss_mib(server.pid)}
        finally:
            server.terminate()


if __name__ == "__main__":
    main(run)
