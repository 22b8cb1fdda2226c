"""A scratch home and store, used through the installed command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import warm
from logs import ClaudeLog, CodexLog

from backlore.engine.query.registry import RESOURCES
from backlore.engine.query.run import run_query
from backlore.engine.store.snapshot import open_snapshot
from backlore.schemas.insights import as_request
from backlore.schemas.places import Places
from backlore.schemas.query import QueryRequest
from backlore.workers.providers import LOG_VARIABLES

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
COMMAND = str(Path(sys.executable).with_name("backlore"))
AGENT_VARIABLES = (*LOG_VARIABLES, "DSH_AGENT_CONTEXT_HOME", "OPENCODE_DB", "APPDATA")
QUERY = "threadshare-insights-query-request@v2"


def leaf(field, op, value=None):
    return {"field": field, "op": op} | ({} if value is None else {"value": value})


def dig(record, field):
    for part in field.split("."):
        record = record[part]
    return record


def truth(provider):
    [file] = [*SAMPLES.glob(f"truth-{provider}.json"), *SAMPLES.glob(f"more/truth-{provider}.json")]
    return json.loads(file.read_text("utf-8"))["sessions"]


class Lore:
    def __init__(self, home, state):
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.state = home, state
        self.command = [COMMAND]
        self.places = Places(state, state / "config.toml", state / "hub")
        self.env = {
            "HOME": str(home),
            "BACKLORE_HOME": str(state),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "TZ": "UTC",
        }

    def run(self, *arguments, stdin="", status=0, env=None, cwd=None):
        """`status=None` accepts any exit status. With an `env`, even an empty one, a new interpreter starts."""
        command = [*self.command, *map(str, arguments)]
        if env is None and self.command == [COMMAND]:
            done = warm.run(command, stdin, self.env, cwd)
        else:
            options = {"capture_output": True, "encoding": "utf-8", "timeout": warm.TIMEOUT_SECONDS}
            done = subprocess.run(command, input=stdin, env=self.env | (env or {}), cwd=cwd, **options)
        assert status in (None, done.returncode), f"{arguments} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def start(self, *arguments, **options):
        options = {"env": self.env, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
        return subprocess.Popen([*self.command, *map(str, arguments)], **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, **options).stdout)

    def insights(self, *arguments, request=None):
        source = () if request is None else ("--request", "-")
        return self.json("insights", *arguments, *source, "--format", "json", stdin=json.dumps(request))

    def refusal(self, *arguments, request=None):
        """The code with which an Insights command fails. `arguments` are passed as they are."""
        done = self.run(
            "insights", *arguments, stdin=request if isinstance(request, str) else json.dumps(request), status=1
        )
        lines = done.stderr.splitlines()
        assert done.stdout == ""
        assert [line.partition(":")[0] for line in lines] == ["backlore", "Problem", "Usage", "Next"], done.stderr
        return lines[0].removeprefix("backlore: error ")

    def sync(self):
        return self.insights("sync")["report"]

    def configure(self, text):
        self.state.mkdir(mode=0o700, exist_ok=True)
        self.places.config.write_text(text, "utf-8")

    def search(self, text, *options):
        """The exact hits."""
        done = self.run("search", "--json", *options, "--", text, status=None)
        assert done.returncode in (0, 3), done.stderr
        return [hit for hit in json.loads(done.stdout)["hits"] if hit["match"] == "exact"]

    def query(self, request):
        """In this process, which is a hundred times quicker than the command and runs the same engine."""
        with open_snapshot(self.places) as snapshot:
            response = run_query(snapshot, as_request({"format": QUERY} | request, QueryRequest))
        return json.loads(msgspec.json.encode(response))

    def pages(self, request):
        while True:
            page = self.query(request)
            yield from page["records"] or page["groups"] or []
            if not page["nextCursor"]:
                return
            request = request | {"cursor": page["nextCursor"]}

    def rows(self, resource, fields, *where, payloads="reference"):
        """Every matching record as a tuple (or a value, for one field named alone), by session and source order."""
        names = [fields] if isinstance(fields, str) else list(fields)
        request = {
            "resource": resource,
            "where": {"and": list(where)} if where else None,
            "shape": {"kind": "records", "select": names, "payloadMode": payloads},
            "orderBy": [{"field": RESOURCES[resource].key[0], "direction": "asc"}],
            "limit": 50,
        }
        rows = [tuple(dig(record, name) for name in names) for record in self.pages(request)]
        return [row[0] for row in rows] if isinstance(fields, str) else rows

    def answers(self):
        """Every field of every record, and the rollups' counts: what two equal stores must agree on."""
        answers = {}
        for name, resource in RESOURCES.items():
            fields = [
                field.name for field in resource.fields.values() if "S" in field.uses and field.name != "turn.closure"
            ]
            answers[name] = self.rows(name, fields)
            groups = {
                "kind": "aggregate",
                "groupBy": ["sessionKey", "originScope"],
                "metrics": [{"name": "n", "op": "count"}],
            }
            request = {"resource": name, "shape": groups, "orderBy": [{"field": "n", "direction": "asc"}], "limit": 50}
            answers[f"{name} counts"] = list(self.pages(request)), self.query(request)["coverage"]
        return answers

    def share_secret(self, other):
        """Call before the first sync, so that keyed values equal the other store's."""
        self.state.mkdir(mode=0o700, exist_ok=True)
        self.places.secret.write_bytes(other.places.secret.read_bytes())

    def codex(self, **options):
        return CodexLog(self.home, **options)

    def claude(self, **options):
        return ClaudeLog(self.home, **options)
