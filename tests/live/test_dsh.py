"""Runs the real DeepSeek Harness, and its web page in Chromium. Run it under `live.sh run`.

It needs `dsh`, `backlore` and `chromium` on PATH, and Playwright and psutil in the Python that runs it.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from pathlib import Path

import psutil
from live import HOME, KEY, PORT, Live, call, put
from playwright.sync_api import expect, sync_playwright

if not all(map(shutil.which, ("dsh", "backlore", "chromium"))):
    raise unittest.SkipTest("This needs dsh, backlore and chromium on PATH.")

live = Live()
expect.set_options(timeout=60_000)
OWN_PATCH = "# Mine.\n- id: session-title-llm\n  disabled: true\n"
# The wheel of 0.2.1rc2 holds this package where its web page cannot find it, and then shows no page at all.
MEND_WHEEL = """
const name = "@deepseek-ai/dsh-host-directory-picker";
require("node:module").registerHooks({
  resolve(specifier, context, next) {
    const [, root] = context.parentURL?.match(/^(file:...snapshot.*).@deepseek-ai.dsh-web-app.node_modules/) ?? [];
    if (specifier !== name || !root) return next(specifier, context);
    return { url: `${root}/${name}-browse/node_modules/${name}/lib/index.js`, format: "module", shortCircuit: true };
  },
});
"""


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.2)
    return result


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Web:
    """This is a running `dsh web`, with a client that has signed in."""

    def __init__(self, process, link):
        self.process, self.link = process, link
        self.origin = re.match(r"http://[^/]+", link)[0]
        self.signed_in = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        self.signed_in.open(link).close()

    def ask(self, path, headers=None, data=None, client=None):
        request = urllib.request.Request(self.origin + path, data, headers or {})
        try:
            reply = (client or self.signed_in).open(request)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.read().decode()

    def servers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if not has_ended(child) and "serve" in child.cmdline()]


class Dsh(unittest.TestCase):
    def setUp(self):
        self.home = Path(tempfile.mkdtemp(prefix="dsh ", dir=HOME))
        self.patch = self.home / ".dsh/cordis.patch.yml"
        self.patch.parent.mkdir()
        self.patch.write_text(OWN_PATCH)
        self.env = {name: value for name, value in os.environ.items() if name != "BACKLORE_HOME"} | {
            "HOME": str(self.home),
            "DSH_HOME": str(self.patch.parent),
            "DEEPSEEK_API_KEY": KEY,
            "DEEPSEEK_BASE_URL": f"http://127.0.0.1:{PORT}",
        }
        # A link, so that a test can take Backlore away.
        self.program = self.home / "backlore"
        self.program.symlink_to(shutil.which("backlore"))
        self.backlore("setup", "--apply", "dsh")

    def command(self, *argv, **variables):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 180}
        done = subprocess.run(argv, cwd=self.home, env=self.env | variables, **options)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done

    def backlore(self, *arguments):
        """Only the registration tells DSH where this store is."""
        return self.command(self.program, *arguments, BACKLORE_HOME=str(self.home / "store"))

    def turn(self, prompt, *steps):
        live.script(steps)
        return self.command("dsh", "--profile", "headless", prompt)

    @contextlib.contextmanager
    def web(self):
        log = self.home / "web.log"
        argv = ["dsh", "--profile", "web", "--no-open", "--port", "0"]
        env = self.env | {"NODE_OPTIONS": f"--require {put('mend-wheel.cjs', MEND_WHEEL)}"}
        with log.open("w") as out:
            process = subprocess.Popen(argv, cwd=self.home, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        try:
            yield Web(process, wait_for(lambda: re.search(r"(?<=dsh web: )http\S+", log.read_text()))[0])
        finally:
            process.terminate()
            process.wait(30)

    @contextlib.contextmanager
    def panel(self, web):
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(locale="en-US")
            errors = []
            page.on("pageerror", errors.append)
            # A new DSH greets with a notice.
            page.add_locator_handler(page.get_by_role("button", name="Continue", exact=True), lambda it: it.click())
            page.goto(web.link)
            page.get_by_role("button", name="Backlore").click(timeout=60_000)
            yield page, page.frame_locator("iframe[title=Backlore]")
            self.assertEqual(errors, [])

    def test_the_model_gets_the_tools_and_the_skill(self):
        self.turn("Name a tree.", "A hornbeam by the gate.")
        self.backlore("sync")
        done = self.turn(
            "Recall it.", call("mcp__backlore__search", {"text": "hornbeam"}), call("skill", {"name": "backlore"})
        )
        self.assertIn("by the gate", json.dumps(live.requests[1]))
        self.assertIn("skills/backlore", json.dumps(live.requests[2]["messages"][-1]))
        self.assertNotIn("backlore-panel", done.stderr)

    def test_the_panel_shows_sessions(self):
        self.turn("Name a bird.", "A wryneck on the fence.")
        with self.web() as web, self.panel(web) as (page, panel):
            panel.locator(".session-row", has_text="Name a bird").click(timeout=60_000)
            expect(panel.get_by_text("A wryneck on the fence.")).to_be_visible()
            page.screenshot(path=self.home / "panel.png")

            page.get_by_role("button", name="Plugins").click()
            expect(page.locator("iframe[title=Backlore]")).to_have_count(0)
            page.get_by_role("button", name="Backlore").click()
            expect(panel.get_by_text("A wryneck on the fence.")).to_be_visible()

            beacons = json.loads(web.ask("/backlore/agent-context/api/stats")[1])["client"]["beacons"]
            self.assertEqual({beacon["stage"] for beacon in beacons}, {"mounted"})
        self.assertIn("Name a bird", self.backlore("list").stdout)

    def test_the_relay_answers_only_dsh_own_page(self):
        board = "/backlore/agent-context/api/shared"
        with self.web() as web:
            self.assertEqual(web.ask(board, client=urllib.request.build_opener())[0], 401)
            for headers in (
                {"Origin": "http://other.invalid"},
                {"Host": "other.invalid"},
                {"Sec-Fetch-Site": "cross-site"},
                {"Sec-Fetch-Site": "same-site"},
            ):
                self.assertEqual(web.ask(board, headers)[0], 403, headers)
            self.assertEqual(web.servers(), [])
            self.assertEqual(web.ask(board, {"Origin": web.origin}, b'{"title": "Use jitter"}')[0], 201)
            self.assertIn("Use jitter", web.ask(board)[1])
            self.assertIn("<title>Backlore", web.ask("/backlore")[1])

    def test_the_server_comes_back_and_ends_with_dsh(self):
        for end in (subprocess.Popen.terminate, subprocess.Popen.kill):
            with self.subTest(end.__name__), self.web() as web:
                web.ask("/backlore/")
                [first] = web.servers()
                first.kill()
                wait_for(lambda: web.ask("/backlore/")[0] == 200)
                [second] = web.servers()
                started = [second, *second.children(recursive=True)]
                end(web.process)
                wait_for(lambda: all(map(has_ended, started)), 30)  # noqa: B023

    def test_dsh_works_without_backlore(self):
        self.program.unlink()
        self.assertIn("A quince.", self.turn("Name a fruit.", "A quince.").stdout)
        with self.web() as web, self.panel(web) as (_, panel):
            expect(panel.get_by_text("Backlore could not be started")).to_be_visible()
            self.program.symlink_to(shutil.which("backlore"))
            self.assertEqual(web.ask("/backlore/")[0], 200)

    def test_remove_leaves_the_files_as_they_were(self):
        self.turn("Hello.")
        self.backlore("setup", "--remove", "dsh")
        self.assertEqual(self.patch.read_text(), OWN_PATCH)
        self.assertEqual(list(self.patch.parent.rglob("*backlore*")), [])
        self.turn("Hello.")
        self.assertNotIn("mcp__backlore", json.dumps(live.requests[-1]))
