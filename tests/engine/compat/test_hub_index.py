"""index.json, and the commands scan, list, show, stats and paths."""

import json
from collections import Counter
from hashlib import sha256

import pytest
from serving import HUB, serving

from backlore.schemas.agents import AGENTS

SESSION_KEYS = {
    *("id", "agent", "title", "cwd", "originator", "model", "file", "sizeBytes", "createdAt", "updatedAt", "remote"),
    *("host", "messageCount", "userPromptCount", "hasToolCalls", "duplicateFiles", "prompts", "extra"),
}
SOURCES = [(agent.hub_id, agent.label, agent.order) for agent in AGENTS.values()]
# The hub's clients know these.
HUB_SOURCES = {
    *(("codex", "Codex", 10), ("claude-code", "Claude Code", 20), ("dsh", "DSH", 30), ("trae", "Trae", 40)),
    ("inbox", "通用接入", 90),
}


def index_file(lore):
    return lore.places.hub / "index.json"


def scan(lore):
    index = lore.json("scan", "--json")
    assert json.loads(index_file(lore).read_bytes()) == index
    return index


def sessions_of(index):
    return [session for group in index["groups"] for session in group["sessions"]]


def without_durations(index):
    sources = [source | {"ms": 0} for source in index["sources"]]
    return index | {"generatedAt": None, "sources": sources, "stats": index["stats"] | {"scanMs": 0}}


def write_hub_file(lore, name, text):
    (lore.places.hub / name).parent.mkdir(parents=True, exist_ok=True)
    (lore.places.hub / name).write_text(text, "utf-8")


def write_fragment(lore, host, *sessions):
    write_hub_file(lore, f"remote/remote-{host}.json", json.dumps({"version": 1, "host": host, "sessions": sessions}))


def test_the_index_of_the_samples_adds_up(samples_copy):
    index = scan(samples_copy)
    sessions, stats = sessions_of(index), index["stats"]
    assert list(index) == ["version", "generatedAt", "sources", "hosts", "stats", "warnings", "groups"]
    assert [(source["id"], source["label"], source["order"]) for source in index["sources"]] == SOURCES
    assert HUB_SOURCES.issubset(SOURCES)
    assert all(session.keys() == SESSION_KEYS for session in sessions)
    assert (
        len({(session["agent"], session["id"].lower()) for session in sessions}) == len(sessions) == stats["sessions"]
    )
    agents = Counter(session["agent"] for session in sessions)
    assert agents == Counter({source["id"]: source["sessions"] for source in index["sources"]})
    assert agents == Counter({agent: counts["sessions"] for agent, counts in stats["byAgent"].items()})
    assert {source["id"] for source in index["sources"] if source["detected"]} == agents.keys()
    assert stats["totalBytes"] == sum(session["sizeBytes"] for session in sessions)
    assert stats["promptTotal"] == sum(session["userPromptCount"] for session in sessions)
    assert stats["withPrompts"] == sum(bool(session["prompts"]) for session in sessions)
    assert stats["duplicates"] == sum(len(session["duplicateFiles"]) for session in sessions)
    assert stats["groups"] == len(index["groups"])
    for items in (index["groups"], *(group["sessions"] for group in index["groups"])):
        assert [item["updatedAt"] for item in items] == sorted((item["updatedAt"] for item in items), reverse=True)
    for group in index["groups"]:
        assert group["agents"] == Counter(session["agent"] for session in group["sessions"])
        assert (group["count"], group["updatedAt"]) == (len(group["sessions"]), group["sessions"][0]["updatedAt"])
    assert next(session for session in sessions if session["agent"] == "dsh")["extra"].keys() >= {
        *("workspace", "provider", "origin", "parentSession", "delegationDepth", "agentPreset", "records", "frames"),
        *("compactions", "images", "badLines"),
    }
    assert without_durations(scan(samples_copy)) == without_durations(index)
    assert index_file(samples_copy).stat().st_mode & 0o777 == 0o600


def test_groups_join_agents_and_spellings_of_a_folder(lore):
    lore.codex(cwd="/Work/Shop/", start="2026-03-03T09:00:00Z").prompt("x" * 100).call("ls").answer("done")
    many = lore.claude(cwd="/work/shop")
    for n in range(25):
        many.prompt(f"prompt {n}").answer("ok")
    lore.codex(cwd=None, start="2026-03-01T09:00:00Z").prompt("nowhere").raw(b"{torn\n").answer("ok")
    index = lore.json("scan", "--json", "--deep", "--quiet", env={"TZ": "CST-8"})
    shop, unknown = index["groups"]
    assert (shop["key"], shop["label"], shop["cwd"]) == ("/work/shop", "Shop", "/Work/Shop/")
    assert (unknown["key"], unknown["label"], unknown["cwd"]) == ("__unknown__", "未知项目", None)
    codex, claude = shop["sessions"]
    assert (codex["title"], codex["messageCount"], codex["hasToolCalls"]) == ("x" * 80 + "…", 4, True)
    assert codex["createdAt"].startswith("2026-03-03T17:00:") and codex["createdAt"].endswith("+08:00")
    assert (claude["userPromptCount"], claude["prompts"]) == (25, [f"prompt {n}" for n in range(20)])
    assert (claude["file"], claude["sizeBytes"]) == (str(many.path), many.path.stat().st_size)
    assert (index["stats"]["badLines"], index["stats"]["badLinesScope"], index["stats"]["files"]) == (1, "full", 3)


def test_nothing_to_read_gives_an_empty_index(lore):
    before = lore.json("stats", "--json")
    assert list(before) == ["generatedAt", "version", "stats", "sources", "warnings"]
    assert (before["stats"]["sessions"], "backlore sync" in before["warnings"][0]) == (0, True)
    assert not lore.state.exists()
    index = scan(lore)
    assert (index["groups"], index["warnings"], index["hosts"]) == ([], [], [])
    assert {(source["detected"], source["sessions"], source["error"]) for source in index["sources"]} == {
        (False, 0, None)
    }
    assert lore.json("list", "--json", status=3) == {"total": 0, "sessions": []}


def test_an_agent_with_no_session_yet_is_detected(lore):
    (lore.home / ".codex/sessions").mkdir(parents=True)
    assert [source["id"] for source in scan(lore)["sources"] if source["detected"]] == ["codex"]


def test_a_log_of_garbage_is_a_warning(lore):
    log = lore.claude().raw(b"not json\n")
    index = scan(lore)
    assert (index["stats"]["unreadable"], index["sources"][1]["warnings"], index["groups"]) == (1, 1, [])
    assert str(log.path) in index["warnings"][0]


def test_a_sync_that_changed_something_writes_the_index(lore):
    log = lore.codex().prompt("hello")
    lore.sync()
    assert [session["id"] for session in sessions_of(json.loads(index_file(lore).read_bytes()))] == [log.id]


def test_scan_writes_a_copy(lore, tmp_path):
    lore.codex().prompt("hello")
    assert lore.run("scan", "--quiet", "--out", "copy.json", cwd=tmp_path).stdout == ""
    assert (tmp_path / "copy.json").read_bytes() == index_file(lore).read_bytes()
    assert "is not a file" in lore.run("scan", "--out", tmp_path, status=1).stderr


@pytest.mark.parametrize("command", ["list", "stats", "scan"])
def test_an_index_of_another_version_is_rebuilt(lore, command):
    lore.codex().prompt("hello")
    lore.sync()
    index_file(lore).write_text(json.dumps({"version": 3, "groups": [{"sessions": [{"id": "old"}]}]}, indent=2))
    done = lore.run(command, "--json")
    assert done.stderr == "disk index version 3 != 5; rebuilding instead of serving it\n"
    index = json.loads(index_file(lore).read_bytes())
    assert (index["version"], [session["title"] for session in sessions_of(index)]) == (5, ["hello"])


def test_another_tool_s_fragments_are_listed_once(lore):
    local = lore.codex().prompt("here")
    lore.sync()
    far = {"id": "far", "cwd": "/srv/api", "updatedAt": "2026-05-01T08:00:00+08:00", "prompts": ["fix the pool"]}
    larger = {"file": "/b/far.jsonl", "sizeBytes": 900, "sourceRoot": "/b", "archived": True}
    write_fragment(
        lore, "alpha", far | {"file": "/a/far.jsonl", "sizeBytes": 5}, {"id": local.id.upper(), "file": "/a/x"}
    )
    write_fragment(lore, "beta", far | larger, {"id": "c", "agent": "claude-code", "updatedAt": "2026-01-02T03:04:05Z"})
    write_hub_file(lore, "remote/remote-broken.json", "{")
    index, listed = scan(lore), lore.json("list", "--json")
    with serving(lore) as server:
        assert server.get(f"{HUB}/list")["groups"] == index["groups"]
    for session in listed["sessions"]:
        assert session.pop("session") == f"{session['agent']}:{session['id']}"
        del session["project"], session["startedAt"], session["endedAt"], session["starred"], session["tags"]
    assert listed == {"total": 3, "sessions": sessions_of(index)}
    remote, here, untitled = listed["sessions"]
    assert remote.keys() == SESSION_KEYS
    assert [remote[key] for key in ("agent", "title", "remote", "host")] == ["codex", "fix the pool", True, "beta"]
    assert (remote["duplicateFiles"], remote["extra"]) == (["/a/far.jsonl"], {"sourceRoot": "/b", "archived": True})
    assert (here["remote"], here["duplicateFiles"], untitled["title"]) == (False, ["/a/x"], "claude-code · 01-02T03:04")
    figures = ("sessions", "files", "duplicates", "remoteSessions", "remoteFiles", "remoteBytes", "remoteShadowsLocal")
    assert [index["stats"][figure] for figure in figures] == [3, 3, 2, 2, 2, 900, 1]
    assert index["stats"]["byAgent"]["codex"] == {"sessions": 2, "remote": 1, "withPrompts": 2}
    assert (index["hosts"], "remote-broken.json" in index["warnings"][0]) == (["alpha", "beta"], True)
    for options, names in {
        "--local": ["codex:" + local.id[:8]],
        "--remote --agent codex": ["codex:far"],
        "--q POOL --host beta --project /srv --since 2026-04-01": ["codex:far"],
        "--until 2026-02-01": ["claude-code:c"],
    }.items():
        assert [line.split()[0] for line in lore.run("list", *options.split()).stdout.splitlines()] == names


def test_fragments_are_listed_without_a_store_unless_excluded(lore):
    assert "backlore sync" in lore.run("list", status=1).stderr
    write_fragment(lore, "alpha", {"id": "far", "title": "Remote work"}, {"id": "private", "cwd": "/srv/secret"})
    lore.configure('[exclude]\nprojects = ["/srv/secret"]')
    assert [session["title"] for session in lore.json("list", "--json")["sessions"]] == ["Remote work"]


def test_trae_s_transcript_says_that_it_is_a_summary(samples):
    name = "trae:a0067f994f522063c44e8add"
    transcript = samples.json("show", "--id", name, "--json")
    assert transcript["summaryOnly"] is True
    assert [message["role"] for message in transcript["messages"]] == ["note", *["user", "assistant"] * 3]
    assert (transcript["messageCount"], transcript["truncated"]) == (7, False)
    cut = samples.json("show", "--id", name, "--json", "--max-messages", 3)
    assert (cut["messages"], cut["truncated"]) == (transcript["messages"][:3], True)


def test_an_inbox_text_is_shown_cut(lore):
    events = [{"role": role, "text": text} for role, text in (("user", "长" * 4001), ("assistant", "a" * 4000))]
    events += [{"role": "tool", "text": "t" * 5000}, {"text": "a note"}]
    write_hub_file(lore, "inbox/day.jsonl", "".join(json.dumps(event | {"agent": "aider"}) + "\n" for event in events))
    [session] = sessions_of(scan(lore))
    assert (session["id"], session["agent"], session["extra"]) == (
        "aider/day",
        "inbox",
        {"agent": "aider", "events": 4},
    )
    assert (session["messageCount"], session["prompts"][1:]) == (4, ["a note"])
    messages = lore.json("show", "--id", "inbox:aider/day", "--json")["messages"]
    assert [(message["role"], len(message["text"]), message["truncated"]) for message in messages] == [
        *(("user", 4000, True), ("assistant", 4000, False), ("tool", 4000, True), ("user", 6, False))
    ]


def test_an_inbox_transcript_is_in_time_order(lore):
    for name, hours in {"a": (12, 10), "b": (11,)}.items():
        events = [{"session": "s", "role": "tool", "ts": f"2026-03-02 {hour}:00", "text": str(hour)} for hour in hours]
        write_hub_file(lore, f"inbox/{name}.jsonl", "".join(json.dumps(event) + "\n" for event in events))
    scan(lore)
    transcript = lore.json("show", "inbox/s", "--json", "--max-messages", 2)
    assert [message["text"] for message in transcript["messages"]] == ["10", "11"]
    assert transcript["truncated"] is transcript["hasToolCalls"] is True


def test_paths(lore, tmp_path):
    hub = tmp_path / "elsewhere"
    assert lore.json("paths", "--json", env={"DSH_AGENT_CONTEXT_HOME": " elsewhere "}, cwd=tmp_path) == {
        "dataHome": str(hub),
        "indexPath": str(hub / "index.json"),
        "remoteDir": str(hub / "remote"),
        "sharedFile": str(hub / "shared.jsonl"),
        "inboxDir": str(hub / "inbox"),
        "sourcesFile": str(hub / "sources.json"),
    }
    assert lore.json("paths", "--json", env={"BACKLORE_HOME": ""})["dataHome"] == str(lore.home / ".dsh/agent-context")
    shown = lore.run("paths").stdout.split()
    assert {str(lore.state), str(lore.places.config), str(lore.places.hub)} <= set(shown)


def test_no_command_changes_a_source(samples_copy):
    lore = samples_copy
    write_hub_file(lore, "inbox/day.jsonl", '{"text": "hello"}\n')

    def sources():
        return {
            path: (path.is_file() and sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns, path.stat().st_mode)
            for folder in (lore.home, lore.places.hub / "inbox")
            for path in folder.rglob("*")
        }

    before = sources()
    show = "show trae:a0067f994f522063c44e8add"
    for command in ("scan", "list", show, "stats", "share --title t", "context", "digest", "paths"):
        lore.run(*command.split())
        assert sources() == before, command
    with serving(lore) as server:
        for session in sessions_of(server.get(f"{HUB}/list", refresh=1)):
            assert server.get(f"{HUB}/transcript", id=f"{session['agent']}:{session['id']}")["id"] == session["id"]
    assert sources() == before
