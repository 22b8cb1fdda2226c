"""A running `backlore serve`, and requests to it."""

import http.client
import json
import tempfile
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

HUB = "/agent-context/api"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, process, url):
        """`url` is the printed one, with the token; `origin` has no path."""
        self.process, self.url = process, url
        parts = urlsplit(url)
        self.port, self.origin = parts.port, f"http://{parts.netloc}"
        [self.token] = parse_qs(parts.query)["token"]

    def request(self, method, path, body=None, headers=None, **query):
        """`body` is bytes, or a value to send as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path + f"?{urlencode(query)}" * bool(query), data, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, /, **query):
        """The JSON of a request that must succeed."""
        reply = self.request("GET", path, **query)
        assert reply.status == 200, reply.body
        return reply.json()


@contextmanager
def serving(lore, *options, watch=False):
    """On a free port. The server must end without a traceback; what it complained of is then in `server.errors`."""
    with tempfile.TemporaryFile("w+") as complaints:
        process = lore.start("serve", "--port", 0, *options, *([] if watch else ["--no-watch"]), stderr=complaints)
        try:
            line = process.stdout.readline()
            assert "http://" in line, "The server did not start."
            server = Server(process, line.split()[-1])
            yield server
        finally:
            process.terminate()
            process.communicate(timeout=30)
            complaints.seek(0)
            print(errors := complaints.read())
    server.errors = errors
    assert "Traceback" not in errors
