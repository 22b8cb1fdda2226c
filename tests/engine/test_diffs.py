import pytest

from backlore.engine.model.diffs import FileDiff, diffs_of

PATCH = """\
*** Begin Patch
*** Update File: a.py
*** Move to: b.py
@@ def total():
-    return 1

+    return 2
*** End of File
*** Add File: 新.md
+--- title
*** Delete File: old.txt
*** End Patch
"""
CHANGE = ["@@", " a", "-b", "+c"]


@pytest.mark.parametrize(
    ("given", "lines"),
    [
        ({"file_path": "f", "old_string": "a\r\nb\r\n", "new_string": "a\nc"}, CHANGE),
        ({"filePath": "f", "oldString": "a\nb", "newString": "a\nc"}, CHANGE),
        ({"command": "str_replace", "path": "f", "old_str": "a\nb", "new_str": "a\nc"}, CHANGE),
        ({"file_path": "f", "edits": [{"old_string": "a\nb", "new_string": "a\nc"}, 7] * 2}, CHANGE * 2),
        ({"f": {"type": "update", "unified_diff": "--- f\n+++ f\n@@\n a\n-b\n+c\n", "move_path": None}}, CHANGE),
        ({"file_path": "f", "content": "++x\ny\u2028z\n"}, ["@@", "+++x", "+y\u2028z"]),
        ({"changes": {"f": {"type": "delete", "content": "x\n"}}}, ["@@", "-x"]),
    ],
)
def test_every_shape_of_edit(given, lines):
    assert [(diff.path, diff.lines) for diff in diffs_of(given)] == [("f", lines)]


@pytest.mark.parametrize("given", [PATCH, PATCH.replace("\n", "\r\n"), {"patchText": PATCH}])
def test_a_patch_has_a_diff_for_each_file(given):
    assert diffs_of(given) == [
        FileDiff("a.py", "move", ["@@ def total():", "-    return 1", " ", "+    return 2"], "b.py"),
        FileDiff("新.md", "write", ["@@", "+--- title"]),
        FileDiff("old.txt", "delete", []),
    ]


@pytest.mark.parametrize("given", [None, [], "text", {"file_path": "f"}, {"file_path": 1, "content": 2}, {"f": {}}])
def test_other_input_has_no_diff(given):
    assert diffs_of(given) == []


def test_a_small_change_in_a_long_text_is_counted_exactly_and_a_long_diff_is_cut_between_lines():
    text = "".join(f"line {n}\n" for n in range(20_000))
    [small] = diffs_of({"path": "f", "old_string": text, "new_string": text.replace("line 9000\n", "other\n")})
    assert (small.added, small.removed, len(small.lines)) == (1, 1, 9)
    [whole] = diffs_of({"path": "f", "content": text})
    assert (whole.added, whole.text(22)) == (20_000, ("@@\n+line 0\n+line 1", True))
