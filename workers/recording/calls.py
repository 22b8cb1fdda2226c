"""This module joins tool calls to their results, and writes the uses, file activity and errors that follow."""

import unicodedata
from hashlib import blake2b
from itertools import chain

from ...engine.model.error_lines import TEST, error_signature, key_lines
from ...engine.model.failures import Verdict, judge_completed, judge_failed
from ...engine.store.content import Content, follow
from ...engine.store.keys import canonical_json, short_hash
from ...schemas import paths, tool_inputs
from ...schemas.facts import (
    CapabilityKind,
    Completeness,
    FileAction,
    FilePhase,
    Harmless,
    Kind,
    Milestone,
    State,
    Strength,
)
from ..providers import tools
from .events import EventLog
from .milestones import note_milestones, note_pull_request
from .state import Call

_OPEN_CALLS = 512
_RUNNING_COMMANDS = 64
_EARLIER_CHARACTERS = 4000
_CHAINS_IN_STATE = 512
_COMMAND_CHARACTERS = 16 << 10
_PATH_CHARACTERS = 12_288
_PHASES = {State.COMPLETED: FilePhase.CONFIRMED, State.FAILED: FilePhase.FAILED}


def canonical_name(name: object) -> str:
    """Return a tool's name as it is stored."""
    if type(name) is not str or not name:
        return "unknown"
    if name.isascii() and len(name) <= 512:
        return name.replace("\0", "?")
    return unicodedata.normalize("NFC", name).encode()[:512].decode(errors="ignore")


def _number(value: object) -> int | None:
    return value if type(value) is int and abs(value) < 1 << 53 else None


def _duration(value: object) -> int | None:
    return None if (milliseconds := _number(value)) is None else max(0, milliseconds)


class Calls:
    def __init__(self, log: EventLog, provider: str, secret: bytes) -> None:
        self._log, self._open, self._running = log, log.state.calls, log.state.running
        self._fingerprint = blake2b(provider.encode() + b"\0", key=secret, digest_size=32)

    def waiting(self, call_id: object) -> Call | None:
        """Return the call with this id, if it has no result yet."""
        return self._open.get(str(call_id))

    def is_running(self, process: str | None) -> bool:
        return process in self._running and self._running[process].failed_at is None

    def invoke(
        self,
        call_id: object,
        name: object,
        locator: str,
        *,
        parent: int | None = None,
        command: str | None = None,
        files: tools.Files | None = None,
    ) -> Call:
        """Record a call. `locator` finds the input.

        The command line and the files are read from the input of the tools that `providers/tools.py` knows. For any
        other tool the adapter states them, and its changes through `edit`.
        """
        log, tool = self._log, canonical_name(name)
        content = log.load(locator, tool=True)
        value, position = content.value, log.lane.position
        key = f"#{position}" if call_id is None else str(call_id)
        stated = (command, tool_inputs.argument(value, tool_inputs.DIRECTORY))
        command, directory = tools.shell_command(tool, value) if command is None else stated
        if patch := command and tool_inputs.shell_patch(value):
            files = tools.patched(patch.text)
        fingerprint = None
        if value != "":
            digest = self._fingerprint.copy()
            digest.update(tool.encode() + b"\0")
            # A retry often has another description or timeout, so a command is known by itself and its directory.
            for chunk in content.chunks() if command is None else [canonical_json([command, directory])]:
                digest.update(chunk)
            fingerprint = digest.digest()
        identity = log.identity or (None if call_id is None else short_hash(f"{log.state.context}>{key}"))
        log.is_own = is_own = tools.calls_backlore(tool, command, value)
        log.emit(Kind.CAPABILITY_INVOCATION, identity, None, locator, content, tool=tool, call=position)
        log.state.has_conversation = True
        turn = log.turn_position
        at = log.state.turn.at if log.at is None and log.state.turn else log.at
        call = Call(
            position, at, turn, log.scope, Completeness.FULL, tool,
            name[:1024] if type(name) is str and name != tool else None, parent,
            position if fingerprint is None or turn is None else self._chain(fingerprint, turn, position),
            fingerprint, command and command[:_COMMAND_CHARACTERS].replace("\0", "\ufffd"),
            self._located(tools.files_of(tool, value) if files is None else files),
            command is not None and tools.asks_for_background(value), bool(patch and patch.is_whole_command), is_own,
            skill=tools.skill_asked(tool, value),
        )  # fmt: skip
        self._write_files(call, position, FilePhase.ATTEMPTED, Completeness.FULL)
        if key in self._open or len(self._open) == _OPEN_CALLS:
            self._write_use(self._open.pop(key if key in self._open else next(iter(self._open))), State.UNKNOWN)
        self._open[key] = call
        return call

    def edit(
        self, call: Call, path: object, *, old: str | None = None, new: str | None = None, diff: str | None = None
    ) -> None:
        """State one change of a call to a file that is among its files, also when its result comes.

        `old` and `new` locate the text before and after, and `new` alone a whole file. `diff` locates a unified diff.
        """
        if type(path) is str and 0 < len(path) <= _PATH_CHARACTERS:
            log, action = self._log, FileAction.WRITE if old is None and diff is None else FileAction.EDIT
            texts = [one if not one or one[0] in "=@" else log.from_later_record(one) for one in (old, new, diff)]
            log.rows.edits.append((log.base + call.position, call.edits, path.replace("\0", "\ufffd"), action, *texts))
            call.edits += 1

    def result(
        self,
        call_id: object,
        locator: str,
        state: int,
        exit_code: object = None,
        duration_ms: object = None,
        completeness: int = Completeness.FULL,
        *,
        header: int | None = None,
        leaves_running: str | None = None,
        reports_on: str | None = None,
    ) -> None:
        """End the call with this id. None ends the one that was just invoked without an id.

        `header` counts the characters that the client put above the output. `leaves_running` names the process of a
        command that goes on. `reports_on` names such a process if this result tells its end: the outcome is then
        that command's, and the call that asked has merely done its job.
        """
        log, key = self._log, next(reversed(self._open), "") if call_id is None else str(call_id)
        call = self._open.pop(key, None) if call_id is not None or key.startswith("#") else None
        identity = log.identity or (None if call_id is None else short_hash(f"{log.state.context}<{key}"))
        if reports_on and self.is_running(reports_on):
            command = self._running.pop(reports_on)
            position = self._end(command, identity, locator, state, exit_code, self._age(command), completeness, header)
            if call:
                self._write_use(call, State.COMPLETED, position, None, _duration(duration_ms))
            return
        if call and call.in_background and state == State.COMPLETED and exit_code is None:
            leaves_running = leaves_running or key
        if call and leaves_running:
            state, self._running[leaves_running] = State.UNKNOWN, call
            self.note_output(leaves_running, locator)
            if len(self._running) > _RUNNING_COMMANDS:
                del self._running[next(iter(self._running))]
        self._end(call, identity, locator, state, exit_code, duration_ms, completeness, header)

    def end_running(self, process: str, locator: str, state: int, exit_code: object = None) -> None:
        """Give a command that outlasted its call the outcome that a notice tells, unless it has one already."""
        if self.is_running(process):
            command = self._running.pop(process)
            identity = self._log.identity or short_hash(f"{self._log.state.context}<{process}")
            errors = len(self._log.rows.errors)
            position = self._end(command, identity, locator, state, exit_code, self._age(command))
            if len(self._log.rows.errors) > errors:
                # Its error's text may still be fetched.
                command.failed_at, self._running[process] = position, command

    def note_output(self, process: str, locator: str) -> None:
        """Keep the errors in a piece of a long command's output, since the piece that tells its end may lack them."""
        if not (command := self._running.get(process)):
            return
        lines = key_lines(chain([command.earlier_lines], self._log.load(locator, tool=True).texts()), TEST)
        command.earlier_lines = "".join(f"{line.text}\n" for line in lines)[:_EARLIER_CHARACTERS]
        if command.failed_at is not None and command.earlier_lines:
            verdict = judge_failed(command.command, None, [command.earlier_lines], names_files=False)
            self._log.rows.failure_lines.append((self._log.base + command.failed_at, *verdict[1:]))

    def output(self, locator: str) -> None:
        """Record a tool's output, from a provider that does not record calls."""
        self._log.emit(Kind.CAPABILITY_RESULT, None, None, locator, self._log.load(locator), state=State.UNKNOWN)

    def skill(self, name: object, strength: int, evidence: str) -> None:
        """Record that a skill was loaded."""
        log, tool = self._log, canonical_name(name)
        identity = log.identity or short_hash(f"{log.state.context}${tool}")
        detail = {"strength": Strength.names[strength], "evidenceSource": evidence}
        position = log.emit(Kind.SKILL_LOAD, identity, tool=tool, call=log.lane.position, detail=detail)
        at = log.state.turn.at if log.at is None and log.state.turn else log.at
        log.rows.uses.append((
            log.base + position, at, log.turn_position, log.scope, Completeness.FULL, CapabilityKind.SKILL, tool,
            State.UNKNOWN, strength, None, None, None, None, None, None, None, None,
        ))  # fmt: skip

    def skill_of(self, call: Call | None, state: int, evidence: str = "skill-tool-success") -> None:
        """Record the skill that a call has loaded, if any. This is for a client that logs the load in no other way."""
        if call and call.skill and state == State.COMPLETED:
            self.skill(call.skill, Strength.CONFIRMED, evidence)

    def failed_skill(self, name: str) -> None:
        """Record that the last event tells of a skill that could not be loaded. That is no use of it."""
        self._log.milestone(Milestone.FAILED_SKILL, canonical_name(name), position=self._log.lane.position - 1)

    def write_waiting(self, *, more_to_read: bool) -> None:
        """Write the calls that have no result.

        A call with no result is pending only while its turn runs and a part of the log is unread.
        """
        turn = self._log.state.turn
        running = more_to_read and not (turn and turn.terminal is not None)
        for call in self._open.values():
            state = State.PENDING if running and call.turn == (turn and turn.position) else State.UNKNOWN
            if state != call.written_state:
                self._write_use(call, state)
                call.written_state = state

    def _end(
        self,
        call: Call | None,
        identity: int | None,
        locator: str,
        state: int,
        exit_code: object,
        duration_ms: object,
        completeness: int = Completeness.FULL,
        header: int | None = None,
    ) -> int:
        """Write a result's event and all that follows from it, and return the event's position."""
        log, exit_code = self._log, _number(exit_code)
        if exit_code is not None and exit_code < 0:
            # A signal ended it, which is no failure of the command.
            exit_code, state = None, State.CANCELLED
        content = log.load(locator, tool=True)
        tool, use, first_try = (call.tool, call.position, call.chain) if call else (None, None, None)
        detail = None if call or exit_code is None else {"exitCode": str(exit_code)}
        log.is_own = bool(call and call.is_own)
        if locator[0] not in "=@" and "/*" in locator:
            log.images = tools.images_among(follow(log.record, locator.partition("/*")[0]))
        position = log.emit(
            Kind.CAPABILITY_RESULT, identity, None, locator, content, completeness, tool, state, use, detail, header
        )
        if state == State.FAILED:
            log.rows.errors.append((
                log.base + position, log.at, log.turn_position, log.scope, completeness, tool, use, first_try,
                exit_code, error_signature(content.chunks()),
            ))  # fmt: skip
        self._judge(call, position, state, exit_code, content, completeness)
        if call is None:
            log.count("orphan-tool-result")
            return position
        if call.skill and state == State.FAILED:
            self.failed_skill(call.skill)
        call.completeness = completeness
        self._write_use(call, state, position, exit_code, _duration(duration_ms))
        self._write_files(call, position, _PHASES.get(state, FilePhase.UNKNOWN), completeness)
        return position

    def _judge(
        self, call: Call | None, position: int, state: int, exit_code: int | None, content: Content, completeness: int
    ) -> None:
        """Write what a result tells beyond its state: a failure's key lines, and what a command achieved."""
        log, command = self._log, None if not call or call.only_patches else call.command
        texts, verdict = chain([call.earlier_lines if call else ""], content.texts()), None
        if call and call.is_own:
            verdict = Verdict(Harmless.OWN, None, None, "[]") if state == State.FAILED else None
        elif state == State.FAILED:
            verdict = judge_failed(command, exit_code, texts, names_files=bool(call and call.files))
        elif state == State.COMPLETED and command:
            verdict = judge_completed(command, log.last_size, texts)
        if verdict:
            log.rows.failures.append((log.base + position, log.at, completeness, call and call.position, *verdict))
        if command and state != State.CANCELLED:
            note_milestones(log, position, command, content, passed=state == State.COMPLETED and not verdict)
        elif call and state == State.COMPLETED and call.tool.endswith(("create_pull_request", "create_merge_request")):
            note_pull_request(log, position, content)

    def _age(self, call: Call) -> int | None:
        return None if call.at is None or self._log.at is None else self._log.at - call.at

    def _chain(self, fingerprint: bytes, turn: int, position: int) -> int:
        chains = self._log.state.chains
        if fingerprint in chains or len(chains) < _CHAINS_IN_STATE:
            return chains.setdefault(fingerprint, position)
        key = short_hash(f"chain {turn} {fingerprint.hex()}")
        if (first := self._log.seen.get(key)) is None:
            self._log.seen.put(key, first := position)
        return first

    def _located(self, files: tools.Files) -> list[tuple[int, int, str, str | None, str | None]]:
        if not files:
            return []
        root = self._log.facts.cwd and paths.normalize(self._log.facts.cwd)
        located = {}
        for action, role, raw in files:
            if type(raw) is str and 0 < len(raw) <= _PATH_CHARACTERS and "\0" not in raw:
                path = paths.normalize(raw)
                row = (action, role, path, None if raw == path else raw, paths.relative_to(path, root))
                located.setdefault((role, raw), row)
        return list(located.values())

    def _write_files(self, call: Call, position: int, phase: int, completeness: int) -> None:
        log = self._log
        for ordinal, (action, role, path, raw, relative) in enumerate(call.files):
            log.rows.files.append((
                log.base + position, ordinal, log.at, log.turn_position, log.scope, completeness, action, phase, role,
                path, raw, len(relative) if relative and path.endswith(relative) else relative,
            ))  # fmt: skip

    def _write_use(
        self,
        call: Call,
        state: int,
        result: int | None = None,
        exit_code: int | None = None,
        duration_ms: int | None = None,
    ) -> None:
        self._log.rows.uses.append((
            self._log.base + call.position, call.at, call.turn, call.scope, call.completeness, CapabilityKind.TOOL,
            call.tool, state, Strength.OBSERVED, result, call.parent, call.chain, exit_code, duration_ms,
            call.fingerprint, call.observed_name, None if call.only_patches else call.command,
        ))  # fmt: skip
