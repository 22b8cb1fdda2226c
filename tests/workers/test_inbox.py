"""The inbox and sources.json, as people and their scripts write them."""

import json
import os
from datetime import datetime

import pytest
from facts import assert_equals_fresh_import, listed, of, prompts, transcript, write_lines

from backlore.schemas.disk import LocalDisk
from backlore.schemas.times import written_time
from backlore.workers.providers import PROVIDERS
from backlore.workers.providers.base import Search

TS = "2026-10-30T16:52:49Z"


@pytest.fixture
def inbox(lore):
    lore.state.mkdir(mode=0o700)
    (lore.places.hub / "inbox").mkdir(parents=True)
    return lore.places.hub / "inbox"


def said(session, text, role="user", **more):
    return {"agent": "bot", "session": session, "ts": TS, "role": role, "text": text} | more


def discover(hub, disk=None, memos=None):
    warnings = []
    search = Search(disk or LocalDisk(), [str(hub)], lambda info: None, warnings.append, memos)
    return list(PROVIDERS["inbox"].discover(search)), warnings


def test_defaults_roles_and_sessions_across_files(lore, inbox):
    long = "word " * 3000 + "wombat"
    write_lines(inbox / "a.jsonl", said("s", "Deploy it", cwd="/work", model="m"), said("s", "exit 0", "tool"))
    write_lines(inbox / "b.jsonl", said("s", long, "assistant", ts="2026-10-31T00:00:00Z", title="Deploy"))
    os.utime(write_lines(inbox / "notes.jsonl", {"text": "Remember this"}), (0, 1_790_000_000))
    lore.sync()
    sessions = listed(lore)
    assert {key: sessions["bot/s"][key] for key in ("agent", "title", "cwd", "model", "updatedAt", "prompts")} == {
        "agent": "inbox",
        "title": "Deploy",
        "cwd": "/work",
        "model": "m",
        "updatedAt": "2026-10-31T00:00:00+00:00",
        "prompts": ["Deploy it"],
    }
    assert sessions["bot/s"]["extra"] == {"agent": "bot", "events": 3}
    assert [message["role"] for message in transcript(lore, "bot/s")["messages"]] == ["user", "tool", "assistant"]
    notes = sessions["inbox/notes"]
    assert (notes["title"], notes["updatedAt"]) == ("Remember this", "2026-09-21T14:13:20+00:00")
    assert [hit["session"] for hit in lore.search("wombat")] == ["inbox:bot/s"]


def test_a_file_as_windows_and_people_save_it(lore, inbox):
    lines = [
        b'\xef\xbb\xbf{"Agent": "bot", "SessionID": 7, "TS": 1793379169, "Role": "USER", "Text": "one"}',
        b"",
        b' {"agent": "Bot", "session_id": "7", "ts": "10/30/2026 4:52:49 PM", "role": " Assistant", "text": "two"} ',
        b'{"agent": "bot", "session": 7.0, "ts": "1793379169000", "role": null, "text": 3}',
    ]
    (inbox / "LOG.JSONL").write_bytes(b"\r\n".join(lines))
    lore.sync()
    messages = [(message["role"], message["text"], message["ts"]) for message in transcript(lore, "bot/7")["messages"]]
    at = "2026-10-30T16:52:49+00:00"
    assert messages == [("user", "one", at), ("assistant", "two", at), ("user", "3", at)]
    assert discover(inbox.parent)[1] == []
    # The next writer finds no newline at the end.
    write_lines(inbox / "LOG.JSONL", said("other", "four"), mode="a")
    lore.sync()
    assert (prompts(lore, of("bot/7")), prompts(lore, of("bot/other"))) == (["one", "3"], ["four"])


@pytest.mark.parametrize(
    "spelling",
    [
        *(1793379169, 1793379169.0, "1793379169", 1793379169000, 1793379169000000, 1793379169000000000),
        *("2026-10-30t16:52:49z", "2026-10-31T00:52:49+0800", "2026-10-30 16:52:49 UTC", "20261030T165249Z"),
        *("2026/10/30 16:52:49 +00", "2026年10月30日 16:52:49Z", "30.10.2026 17:52:49 +01:00", "/Date(1793379169000)/"),
        *("10/30/2026 4:52:49 pm GMT", "30/10/2026 16:52:49 UTC", "October 30th, 2026 at 11:52:49 AM -05:00"),
        *("Fri, 30 Oct 2026 16:52:49 GMT", "Fri Oct 30 16:52:49 UTC 2026", "30-Oct-2026 16:52:49Z"),
        "Sat Oct 31 2026 00:52:49 GMT+0800 (China Standard Time)",
    ],
)
def test_spellings_of_one_time(spelling):
    assert written_time(spelling) == 1793379169000


def test_a_time_without_a_zone_is_local():
    assert written_time("2026-1-2 3:04") == datetime(2026, 1, 2, 3, 4).timestamp() * 1000
    assert written_time(20260102) == written_time("2 Jan 2026") == datetime(2026, 1, 2).timestamp() * 1000


@pytest.mark.parametrize(
    "spelling", ["03/04/2026", "soon", "2026-02-30", "1/2/26", "2026-10-30 16:52 CST", 12, True, []]
)
def test_what_has_no_one_meaning_is_not_guessed(spelling):
    with pytest.raises(ValueError, match=r"is not a time|day or the month"):
        written_time(spelling)


def test_trouble_is_named_and_the_lines_are_kept(lore, inbox):
    path = write_lines(inbox / "a.jsonl", "no object", said("s", "one", ts="03/04/2026"), said("s", "two", "human"))
    path.write_bytes(
        path.read_bytes() + b'{"text": torn\n' + json.dumps(said("s", "caf~")).encode().replace(b"~", b"\xe9")
    )
    (inbox / "b.jsonl").write_text('{"text": "hi"}', "utf-16")
    done = lore.run("sync")
    for warning in (
        "a.jsonl, line 1 and 1 more: it is not a JSON object",
        "a.jsonl, line 2: ts '03/04/2026' could have the day or the month first",
        "a.jsonl, line 3: role 'human' is read as note",
        "a.jsonl, line 5: some characters are lost. Save the file as UTF-8",
        "b.jsonl is skipped: it is UTF-16",
    ):
        assert warning in done.stdout + done.stderr
    assert prompts(lore) == ["one", "two", "caf\ufffd"]
    assert transcript(lore, "bot/s")["badLines"] == 2


def test_sources_json(inbox, tmp_path):
    write_lines(tmp_path / "logs [old]/deep/er/one.log", {"text": "a"})
    write_lines(inbox.parent / "near/two.jsonl", {"text": "b"})
    write_lines(inbox / "three.jsonl", {"text": "c"})
    sources = [
        {"ID": "far", "Kind": "Inbox", "Glob": f"{tmp_path}/logs [old]/**/*.log", "label": "ignored"},
        {"id": 7, "glob": ["near\\*.jsonl", "near/**", "inbox/three.jsonl"]},
        *({"id": "odd", "kind": "sqlite", "glob": "x"}, {"id": "bare"}, {"glob": [1]}, "text"),
    ]
    (inbox.parent / "sources.json").write_text(json.dumps({"Sources": sources}, indent=1), "utf-8-sig", newline="\r\n")
    found, warnings = discover(inbox.parent)
    assert [source.session for source in found if source.role == "log"] == ["far/one.log", "7/two", "7/three"]
    assert [warning.split(": ")[1] for warning in warnings] == [f"source {n} is skipped" for n in ("odd", "bare", 5, 6)]
    (inbox.parent / "sources.json").write_text('{"sources": [{"glob": "x"},]}')
    found, [warning] = discover(inbox.parent)
    assert found[0].session == "inbox/three" and "trailing comma" in warning


def test_only_changed_sessions_are_read_again_and_any_series_equals_a_fresh_import(lore, inbox):
    path = write_lines(inbox / "a.jsonl", *(said(n % 20, f"line {n}") for n in range(60)))
    lore.sync()
    write_lines(path, said(3, "appended"), said("undated", "when?", ts=None), mode="a")
    assert lore.sync()["committed"] == 2
    path.write_text(path.read_text().replace("line 5", "mend 5", 1))
    assert lore.sync()["committed"] == 2
    assert prompts(lore, of("bot/5")) == ["mend 5", "line 25", "line 45"]
    assert_equals_fresh_import(lore)


def test_a_rotated_file_counts_once(lore, inbox):
    path = write_lines(inbox / "a.jsonl", said("s", "again"), said("s", "again"))
    lore.sync()
    write_lines(path.rename(inbox / "b.jsonl"), said("s", "later"), mode="a")
    lore.sync()
    assert prompts(lore) == ["again", "again", "later"]


def test_an_unchanged_file_is_not_opened_and_a_rewritten_one_is_not_misread(inbox, tmp_path):
    class Unopened(LocalDisk):
        def open(self, path):
            raise AssertionError(path)

    path = write_lines(inbox / "a.jsonl", said("s", "one", "robot"))
    os.utime(path, (0, 1_000_000_000))
    found = discover(inbox.parent, memos=tmp_path / "memos")
    assert discover(inbox.parent, Unopened(), tmp_path / "memos") == found
    write_lines(path, said("t", "two", "robot"))
    with pytest.raises(OSError, match="rewritten"):
        list(PROVIDERS["inbox"].extract(found[0][0], LocalDisk()))
