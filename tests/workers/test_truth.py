"""The figures of logs that the real clients wrote, and of the inputs that other tools got wrong."""

import json
import shutil
from collections import Counter

import pytest
from harness import ROOT, SAMPLES, Lore, leaf, truth

from backlore import Library
from backlore.workers.providers import PROVIDERS

TOKENS = {
    "uncachedInput": "token.uncachedInput",
    "cacheRead": "token.cachedInput",
    "cacheWrite": "token.cacheWriteInput",
    "output": "token.output",
}
SCRIPTS = {"exec", "run_code"}
MAIN = leaf("originScope", "eq", "main")
PROMPT = [MAIN, leaf("problem", "ne", "")]
TOOL = leaf("capability.kind", "eq", "tool")
NESTED = leaf("capability.parentUseKey", "exists")
FAILED = leaf("capability.terminalState", "eq", "failed")
SESSIONS = [
    pytest.param("samples" if (SAMPLES / f"truth-{name}.json").exists() else "more_samples", session, id=session["id"])
    for name in (*PROVIDERS, "opencode2")
    if name != "inbox"
    for session in truth(name)
]


def tokens(lore, *where):
    rows = lore.rows("token-usage", TOKENS.values(), *where)
    return {name: sum(int(row[n] or 0) for row in rows) for n, name in enumerate(TOKENS)}


@pytest.mark.parametrize(("home", "session"), SESSIONS)
def test_sample_session_has_its_true_figures(request, home, session):
    assert_true_figures(request.getfixturevalue(home), session)


def test_an_opencode_database_that_was_upgraded_has_its_true_figures(lore):
    shutil.copytree(SAMPLES / "more/upgraded/home", lore.home, dirs_exist_ok=True)
    assert "drift" not in lore.insights("sync")
    sessions = json.loads((SAMPLES / "more/upgraded/truth-opencode2.json").read_text("utf-8"))["sessions"]
    assert len(lore.rows("session", "sessionKey")) == len(sessions)
    for session in sessions:
        assert_true_figures(lore, session)


def test_the_further_samples_have_no_record_that_is_not_understood(more_samples):
    assert "drift" not in more_samples.insights("status")


@pytest.mark.parametrize(("home", "session"), [one for one in SESSIONS if one.values[0] == "more_samples"])
def test_a_further_sample_has_its_lineage_files_diffs_and_texts(request, home, session):
    lore, own = request.getfixturevalue(home), leaf("session.id", "eq", session["id"])
    parent = lore.rows("session", "sessionKey", leaf("session.id", "eq", session["parent"] or "none"))
    scope = "subagent" if session["relation"] == "subagent" else "main"
    assert lore.rows("session", ["session.parentKey", "originScope"], own) == [(*(parent or [None]), scope)]
    compactions = [leaf("event.kind", "eq", "compaction"), leaf("event.copied", "eq", "false")]
    assert len(lore.rows("event", "eventKey", own, *compactions)) == session["compactions"]
    with Library.open(lore.state) as library:
        found = library.session(session["id"])
        for operation in session["fileOps"]:
            touches = library.file_history(operation["path"], session=found, limit=100)
            assert [one for one in touches if one.action == operation["action"] and (one.diff or one.action == "read")]
        for needle in session["needles"]:
            assert found in [hit.session for hit in library.search(needle["text"], exact=True, limit=50)], needle


def assert_true_figures(samples, session):
    own = leaf("session.id", "eq", session["id"])

    def calls(*where):
        return Counter(samples.rows("capability-use", "capability.canonicalName", own, TOOL, *where))

    failures = session["failedToolCalls"]
    if "calls" in session:
        direct = sum(call["failed"] for call in session["calls"] if call["name"] not in SCRIPTS)
        failures = direct + session.get("failedNestedToolCalls", 0)
    assert samples.rows("session", "project.path", own) == [session["cwd"]]
    assert samples.rows("turn", "problem", own, *PROMPT) == session.get("intents", session.get("humanPrompts"))
    assert calls({"not": NESTED}) == session["toolCalls"]
    assert calls(NESTED) == (session.get("nestedToolCalls") or session.get("innerToolCalls") or {})
    assert sum(count for name, count in calls(FAILED).items() if name not in SCRIPTS) == failures
    assert tokens(samples, own) == {name: session["tokens"][name] or 0 for name in TOKENS}
    if session.get("title"):
        assert samples.rows("session", "session.title", own) == [session["title"]]


@pytest.mark.parametrize("session", truth("codex") + truth("claude"), ids=lambda session: session["id"])
def test_sample_session_has_its_lineage_files_and_undone_turns(samples, session):
    own = leaf("session.id", "eq", session["id"])
    parent = samples.rows("session", "sessionKey", leaf("session.id", "eq", session["parent"] or "none"))
    scope = "subagent" if session["relation"] == "subagent" else "main"
    assert samples.rows("session", ["session.parentKey", "originScope"], own) == [(*(parent or [None]), scope)]
    assert samples.rows("turn", "problem", own, leaf("turn.visibility", "eq", "rolled-back")) == session.get(
        "undonePrompts", []
    )
    assert len(samples.rows("token-usage", "eventKey", own)) == session["apiResponses"]
    compactions = [leaf("event.kind", "eq", "compaction"), leaf("event.copied", "eq", "false")]
    assert len(samples.rows("event", "eventKey", own, *compactions)) == session["compactions"]
    done = [leaf("file.phase", "eq", "confirmed"), leaf("file.action", "not-in", ["search", "list"])]
    touched = samples.rows("file-activity", "file.relativePath", own, *done)
    paths = [path for operation in session["fileOps"] for path in (operation["path"], operation.get("to")) if path]
    assert sorted(f"{session['cwd']}/{path}" for path in touched) == sorted(paths)


@pytest.mark.parametrize("case", sorted((ROOT / "tests/cases").iterdir()), ids=lambda case: case.name)
def test_case(case, tmp_path):
    wanted = json.loads((case / "expect.json").read_text("utf-8"))
    lore = Lore(case / "home", tmp_path / "state")
    assert "drift" not in lore.insights("sync")

    def ask(*arguments):
        return lore.json(*arguments[:1], "--json", *arguments[1:], status=None)

    def passed(error):
        return {one["failure"]["command"]: one["resolved"] for one in ask("fix", "--", error)["items"]}

    confirmed = leaf("file.phase", "eq", "confirmed")
    figures = {
        "sessions": lambda: len(lore.rows("session", "sessionKey", MAIN)),
        "humanPrompts": lambda: len(lore.rows("turn", "turnKey", *PROMPT)),
        "toolCalls": lambda: len(lore.rows("capability-use", "useKey", TOOL, {"not": NESTED})),
        "failedToolCalls": lambda: len(lore.rows("capability-use", "useKey", TOOL, FAILED)),
        "tokens": lambda: tokens(lore),
        "cwd": lambda: lore.rows("session", "project.path")[0],
        "finds": lambda: [text for text in wanted["finds"] if lore.search(text)],
        "costUsd": lambda: float(ask("cost")["total"]["estimatedUsd"] or 0),
        "unpriced": lambda: ask("cost")["total"]["unpricedModels"],
        "responses": lambda: int(ask("cost")["total"]["responseCount"]),
        "projects": lambda: len(ask("cost", "--by", "project")["rows"]),
        "prompts": lambda: sorted(text.strip() for text in lore.rows("turn", "problem", *PROMPT)),
        "titles": lambda: sorted(session["title"] for session in ask("list")["sessions"]),
        "files": lambda: sorted(
            map(" ".join, lore.rows("file-activity", ["file.action", "file.relativePath"], confirmed))
        ),
        "fixPassed": lambda: {error: passed(error) for error in wanted["fixPassed"]},
    }
    wanted = {name: value for name, value in wanted.items() if name not in ("why", "sum")}
    assert {name: figures[name]() for name in wanted} == wanted


def test_a_short_name_stays_short_and_one_model_has_one_row(more_samples):
    with Library.open(more_samples.state) as library:
        for session in library.sessions(subagents=True):
            assert library.session(name := library.short_name(session)) == session
            assert session.is_subagent or len(name.partition(":")[2]) < 20
        assert "claude-sonnet-4.5" not in library.cost("model").rows
