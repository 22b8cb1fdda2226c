"""`backlore schema`, and the generator of the reference pages."""

import json
import subprocess
import sys

import pytest
from formats import valid, validator
from harness import QUERY, ROOT
from jsonschema import Draft202012Validator

from backlore.engine.query.registry import RESOURCES
from backlore.ops.formats import FORMATS

SESSIONS = {
    "format": QUERY,
    "resource": "session",
    "where": {"not": {"or": [{"field": "host", "op": "exists"}]}},
    "shape": {"kind": "records", "select": ["sessionKey"]},
    "orderBy": [{"field": "sessionKey", "direction": "asc"}],
    "limit": 1,
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_schema_is_a_valid_one_of_an_object(name):
    Draft202012Validator.check_schema(validator(name).schema)
    assert validator(name).schema["type"] == "object"


def test_a_schema_is_printed_by_name_or_by_format(lore):
    assert [line.split()[0] for line in lore.run("schema").stdout.splitlines()] == list(FORMATS)
    printed = lore.json("schema", "query-request")
    assert printed == lore.json("schema", QUERY)
    checker = Draft202012Validator(printed)
    assert checker.is_valid(SESSIONS)
    assert not any(checker.is_valid(SESSIONS | fault) for fault in ({"limit": 51}, {"extra": 1}, {"where": {"or": []}}))
    assert "backlore schema" in lore.run("schema", "nonsense", status=1).stderr


def test_what_the_commands_print_follows_their_schemas(samples):
    for response in (samples.query(SESSIONS), samples.insights("status"), samples.insights("exclude", "list")):
        valid(response)
    session = valid(samples.json("list", "--json"), "sessions")["sessions"][0]
    valid(samples.json("show", f"{session['agent']}:{session['id']}", "--json"), "transcript")
    valid(samples.json("search", "cart", "--json"), "hits")
    for command, name in (("stats", "stats"), ("cost", "costs"), ("context", "board"), ("digest", "digest")):
        valid(json.loads(samples.run(command, "--json", status=None).stdout), name)


def test_the_generator_writes_the_reference_and_notices_a_stale_page(tmp_path):
    def generate(*options):
        command = [sys.executable, ROOT / "docs/generate.py", "--into", tmp_path, *options]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert generate().returncode == 0
    fields = (tmp_path / "fields.md").read_text("utf-8")
    assert all(f"`{field.name}`" in fields for it in RESOURCES.values() for field in it.fields.values() if field.uses)
    assert "## backlore exclude" in (tmp_path / "commands.md").read_text("utf-8")
    (tmp_path / "fields.md").write_text(fields + "edited", "utf-8")
    stale = generate("--check")
    assert (stale.returncode, "fields.md" in stale.stderr, "commands.md" in stale.stderr) == (1, True, False)
