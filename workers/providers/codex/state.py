"""This module defines what the Codex adapter remembers between records and between syncs."""

from msgspec import Struct


class CodexState(Struct, array_like=True):
    log: str = ""
    awaits_header: bool = True
    inherited_below: int = 0
    agent_path: str | None = None
    model: str | None = None
    model_has_spoken: bool = False
    service_tier: str | None = None
    hosting: str | None = None
    in_imported_turn: bool = False

    # Most things are logged twice: for the model, and as an event for the UI. Whichever comes first counts.
    has_prompt_events: bool = False
    unpaired_prompts: int = 0  # above 0 the events are ahead, below it the model's items
    unpaired_answers: int = 0

    has_usage_records: bool = False
    last_counted: list[int | None] | None = None

    has_calls: bool = False
    # The positions of code-mode scripts: those that run, by call id, and the latest.
    scripts: dict[str, int] = {}
    last_script: int | None = None
    # Calls that have their result, and whether their command may still be running.
    ended: dict[str, bool] = {}
    # For each call whose command outlasted it, the id of its process.
    processes: dict[str, str] = {}
    # The process to which the last `write_stdin` sent Ctrl-C.
    interrupted: str | None = None
    skills_by_path: dict[str, str] = {}
    # The turn and the name of the skill that was loaded last.
    last_skill: tuple[int | None, str] | None = None
