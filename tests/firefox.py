"""Real Firefox, driven through its own Marionette protocol: each message is a length, a colon and JSON."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
TIMEOUT_SECONDS = 60
PREFERENCES = {
    "marionette.port": 0,
    # It then reaches no server but the page's, which has an address and no name.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    # The console's messages, and the page's errors, go to its standard output.
    "devtools.console.stdout.content": True,
}
WAIT = """const [selector, done] = arguments;
    const look = (node = document.querySelector(selector)) => (node ? done(node) : setTimeout(() => look(), 20));
    look();"""


class Firefox:
    def __init__(self, stream, output):
        self._stream, self._output = stream, output
        self._receive()
        self._ask("WebDriver:NewSession", timeouts={"script": TIMEOUT_SECONDS * 500})

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))

    def _ask(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, (error["message"], parameters, self._output.read_text())
        return result.get("value") if isinstance(result, dict) else result

    def visit(self, url):
        self._ask("WebDriver:Navigate", url=url)

    def back(self):
        self._ask("WebDriver:Back")

    def run(self, script):
        return self._ask("WebDriver:ExecuteScript", script=script, args=[])

    def wait_for(self, selector):
        """Return the id of the first element that fits, once there is one."""
        [element] = self._ask("WebDriver:ExecuteAsyncScript", script=WAIT, args=[selector]).values()
        return element

    def click(self, selector):
        self._ask("WebDriver:ElementClick", id=self.wait_for(selector))

    def type(self, selector, text):
        self._ask("WebDriver:ElementSendKeys", id=self.wait_for(selector), text=text)

    def errors(self, origin):
        """Return the errors that the pages of an origin have logged."""
        lines = self._output.read_text().splitlines()
        return [line for line in lines if line.startswith("JavaScript error") and origin in line]


@contextmanager
def firefox(folder):
    """Start it with a new profile in a folder, which is its home as well."""
    assert FIREFOX
    (profile := folder / "profile").mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    env, output, port = {"HOME": str(folder), "PATH": os.environ["PATH"]}, folder / "output", "MarionetteActivePort"
    with output.open("w") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not ((profile / port).exists() and (number := (profile / port).read_text().strip())):
                assert process.poll() is None, output.read_text()
                assert time.monotonic() < deadline, output.read_text()
                time.sleep(0.05)
            with socket.create_connection(("127.0.0.1", int(number)), TIMEOUT_SECONDS) as connection:
                yield Firefox(connection.makefile("rwb"), output)
        finally:
            process.terminate()
