"""What a transcript shows of every agent's log."""

import pytest

from backlore import Library
from backlore.schemas.text import as_printed, as_typed, in_whole_lines


@pytest.mark.parametrize("home", ["samples", "more_samples"])
def test_api_errors_and_forks_are_known_in_every_agents_samples(request, home):
    with Library.open(request.getfixturevalue(home).state) as library:
        transcripts = list(map(library.transcript, library.sessions()))
        items = [item for transcript in transcripts for item in transcript]
        errors = [
            item
            for item in items
            if item.kind in ("context", "api-error") and ("-apierror-" in item.text or "(ref E" in item.text)
        ]
        assert {item.kind for item in errors} == {"api-error"}
        origins = {one.origin for one in transcripts if one.origin}
        assert origins == {fork for one in transcripts for fork in one.forks}
        assert {item.session for item in items if "copied" in item.flags} <= {fork.child for fork in origins}
        assert [fork for fork in origins if fork.parent_position is None] == []


def test_codex_images_commands_and_scripts(samples):
    with Library.open(samples.state) as library:
        items = [item for one in library.sessions(agent="codex") for item in library.transcript(one, "unfolded")]
        shown = {(item.kind, item.shown.strip()) for item in items}
        assert ("prompt", "Compare this mockup with the order dump.\n[image]") in shown
        assert {("shell", "echo typed-by-hand"), ("shell-output", "typed-by-hand")} <= shown
        assert any(item.images for item in items if item.kind == "output")
        session = next(item.session for item in items if item.is_nested)
        calls = [item for item in library.transcript(session) if item.is_call]
        assert library.figures(session).calls == len(library.outline(session, "calls")) < len(calls)


def test_an_encrypted_task_says_so_and_a_fork_starts_at_the_turn_that_it_names(lore):
    parent = lore.codex().prompt("first").answer("kept")
    base = {"end_ordinal_exclusive": parent.count}
    parent.prompt("second").answer("left")
    later = {"start": "2026-03-03T09:00:00Z"}
    fork = lore.codex(forked_from_id=parent.id, history_base=base, **later).prompt("third")
    task = [
        {"type": "input_text", "text": "Message Type: NEW_TASK\n"},
        {"type": "encrypted_content", "encrypted_content": "gAAAA" * 20},
    ]
    child = lore.codex(parent_thread_id=parent.id, **later).item("agent_message", content=task)
    lore.sync()
    assert "only encrypted" in lore.run("show", child.id).stdout
    assert "Forked from codex:" in lore.run("show", fork.id).stdout
    text = lore.run("show", parent.id).stdout
    assert text.index("kept") < text.index("Forked here as") < text.index("second")


def test_output_is_overwritten_as_in_a_terminal_and_typed_text_is_not():
    assert as_printed("1%\r99%\r\x1b[K\r\nN\bN_\bo\x1b(B |\b/\b") == "99%\nNo /"
    assert as_typed("rm -rf x\rls\b\u202e") == "rm -rf x\nls"
    assert "".join(map(as_printed, in_whole_lines(["a\n\x1b[3", "1mb\r", "c"]))) == "a\nc"
