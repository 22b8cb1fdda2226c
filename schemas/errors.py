"""This module defines the expected failures. Each names its cause and the next step; only its code is a contract."""


class BackloreError(Exception):
    code = "TS_OPERATION_FAILED"
    next_step = "Run `backlore status`."

    def __init__(self, problem: str, next_step: str | None = None, *, code: str | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.next_step = next_step or self.next_step
        self.code = code or self.code


class UsageError(BackloreError):
    code = "TS_USAGE_INVALID_VALUE"
    next_step = "Run the command with --help."


class EmptyEntry(UsageError):
    def __init__(self) -> None:
        super().__init__("An entry needs a title or a body.", "Give at least one of the two.")


class UnknownKind(UsageError):
    def __init__(self, kind: str) -> None:
        self.kind = kind
        super().__init__(f"{kind!r} is not a kind of entry.", "Use one of decision, handoff, task, note.")


class ConfigError(BackloreError):
    next_step = "Correct config.toml; `backlore paths` shows where it is."


class NotFound(BackloreError):
    """Nothing has that name. Commands for people exit with status 3."""

    next_step = "Run `backlore list` to see the sessions."


class NotIndexed(BackloreError):
    code = "TS_INSIGHTS_NOT_INDEXED"
    next_step = "Run `backlore insights sync`."


class NotReady(BackloreError):
    code = "TS_INSIGHTS_QUERY_V2_NOT_READY"
    next_step = "Run `backlore insights sync`."


class RequestInvalid(BackloreError):
    code = "TS_INSIGHTS_REQUEST_INVALID"
    next_step = "Correct the request; see `backlore insights --help` and `backlore fields`."


class TooLong(BackloreError):
    code = "TS_QUERY_TOO_LONG"
    next_step = "Shorten the search text."


class TooBroad(BackloreError):
    code = "TS_QUERY_TOO_BROAD"
    next_step = "Narrow the request with a time window or more filters."


class CursorStale(BackloreError):
    code = "TS_INSIGHTS_CURSOR_STALE"
    next_step = "Repeat the request without its cursor."


class EngineTimeout(BackloreError):
    code = "TS_INSIGHTS_ENGINE_TIMEOUT"
    next_step = "Narrow the request with a time window or more filters."


class EngineUnavailable(BackloreError):
    code = "TS_INSIGHTS_ENGINE_UNAVAILABLE"
    next_step = "Run `backlore status --verify`; `backlore reindex` rebuilds a damaged index from the archive."


class StoreDamaged(EngineUnavailable):
    """A file of the store is damaged, and SQLite does not say which."""


class ArchiveDamaged(EngineUnavailable):
    """The archive's own records cannot be trusted. A rebuild salvages it, and so does a sync that meets it."""

    next_step = "Run `backlore reindex`, which saves all that can still be read."


class BytesLost(EngineUnavailable):
    """One block of the archive cannot be read. The blocks around it can."""

    next_step = "`backlore status --verify` says what is lost, and what can bring it back."


class DiskFull(BackloreError):
    next_step = "Free some space and try again."


class WriterLocked(BackloreError):
    code = "TS_INSIGHTS_WRITER_LOCKED"
    next_step = "Try again when it has finished."


class SecretMissing(BackloreError):
    code = "TS_INSIGHTS_ORIGIN_SECRET_MISSING"
    next_step = "Run `backlore insights reindex --regenerate-secret`."


class SessionTooLarge(BackloreError):
    code = "session-too-large"
    next_step = "Raise max_session_bytes in config.toml."


class Unpackable(BackloreError):
    """A compressed file expands as no log does."""

    code = SessionTooLarge.code


class HostFailed(BackloreError):
    """An SSH host cannot be reached, is not trusted, or stopped answering."""

    code = "source-unreachable"
    next_step = "Check that `ssh` reaches the host without asking anything."


class RemoteReadFailed(HostFailed):
    """A session's text could not be fetched. `stale` says that the store holds a part of it, which can be shown."""

    def __init__(self, problem: str, next_step: str | None = None, *, agent: str, host: str, stale: bool) -> None:
        super().__init__(problem, next_step)
        self.agent, self.host, self.stale = agent, host, stale
