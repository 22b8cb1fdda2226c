"""Real Chromium on the page."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextmanager
def visiting(browser, server, view="", *, refusals=0, **options):
    """A page that must log no error but for so many refused requests, and ask nothing of another server.

    `refusals=None` allows any number.
    """
    with browser.new_context(**options) as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page, trouble = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("request", lambda request: request.url.startswith(server.origin) or trouble.append(request.url))
        page.goto(f"{server.url}#/{view}")
        yield page
        assert refusals in (None, len(trouble)), trouble
        assert all("Failed to load resource" in text for text in trouble), trouble
