"""Trae's memory summaries."""

import shutil

from facts import assert_equals_fresh_import, of, prompts, transcript, write_lines
from harness import leaf, truth


def day(lore, project, name="20261103"):
    folder = lore.home / f".trae-cn/memory/projects/{project}--p2-0123456789abcdef0123/{name}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def remember(folder, session, intent):
    turn = {"intent": intent, "outcome": "Done", "message_summary_time": "2026-11-03 10:00:00"}
    write_lines(folder / f"session_memory_{session}.jsonl", turn, mode="a")


def open_folder(lore, name, url):
    profile = lore.home / "Library/Application Support/Trae/User/workspaceStorage"
    write_lines(profile / name / "workspace.json", {"folder": url})


def test_every_sample_is_a_summary(samples):
    assert set(samples.rows("session", "completeness", leaf("provider", "eq", "trae"))) == {"summary"}
    answer = transcript(samples, truth("trae")[0]["id"])["messages"]
    answer = next(message["text"] for message in answer if message["role"] == "assistant")
    assert (
        answer == "超时来自库存查询缺少索引\n\nActions:\n- 阅读 routes.py\n- 运行压测脚本"
        "\n\nLessons:\n- 库存表按 sku 查询需要索引"
    )


def test_a_project_has_a_folder_only_if_exactly_one_fits(lore):
    for n, url in enumerate(["file:///w/a_b", "file:///w/a.b", "file:///w/my%20app", "file:///w/shop-api"]):
        open_folder(lore, str(n), url)
    for session, project in {"twins": "-w-a-b", "space": "-w-my-app", "prefix": "-w-shop"}.items():
        remember(day(lore, project), session, "hello")
    lore.sync()
    assert dict(lore.rows("session", ["session.id", "project.path"])) == {
        "twins": None,
        "space": "/w/my app",
        "prefix": None,
    }


def test_files_that_come_in_any_order_equal_a_fresh_import(lore):
    (day(lore, "-w-shop", "20261104") / "topics.md").write_bytes(
        b"\xef\xbb\xbf[session_id: s | topic_summary_time: 2026-11-04 09:00:00]The newest\r\ntopic\r\n"
    )
    lore.sync()
    remember(day(lore, "-w-shop", "20261104"), "s", "second")
    lore.sync()
    remember(day(lore, "-w-shop"), "s", "first")
    (day(lore, "-w-shop") / "topics.md").write_text("[session_id: s | topic_summary_time: 2026-11-03 11:00:00]Older")
    open_folder(lore, "1", "file:///w/shop")
    lore.sync()
    assert prompts(lore) == ["first", "second"]
    assert lore.rows("session", ["session.title", "project.path"]) == [("The newest topic", "/w/shop")]
    assert_equals_fresh_import(lore)
    shutil.rmtree(lore.home / "Library")
    lore.sync()
    assert lore.rows("session", "project.path", of("s")) == ["/w/shop"]
