"""This module defines the closed vocabularies of facts. The index stores the small numbers; replies carry the names."""

from typing import ClassVar

# An id in the index is the session's id above the event's position in that session.
POSITION_BITS = 32
POSITION_MASK = (1 << POSITION_BITS) - 1
# Events of a side log take positions from here on, so that neither log's growth moves the other's.
SIDE_LOG_POSITION = 1 << 31
# A span is a run of one session's events within one UTC day: the unit of rollups and of the text index.
SPAN_BITS = 11
_STANDARD_TERMS = ("standard", "default", "auto", "global", "not_available")


class Vocabulary:
    """A vocabulary names plain int constants, because enum members cost too much in the ingest loop."""

    names: ClassVar[dict[int, str]]
    codes: ClassVar[dict[str, int]]

    def __init_subclass__(cls) -> None:
        cls.codes = {name.lower().replace("_", "-"): code for name, code in vars(cls).items() if name.isupper()}
        cls.names = {code: name for name, code in cls.codes.items()}


class Kind(Vocabulary):
    PROVIDER_UNKNOWN = 0
    VISIBLE_MESSAGE = 1
    CONTEXT_MESSAGE = 2
    CAPABILITY_INVOCATION = 3
    CAPABILITY_RESULT = 4
    TOKEN_USAGE = 5
    TURN_LIFECYCLE = 6
    SESSION_LIFECYCLE = 7
    COMPACTION = 8
    SKILL_CATALOG_ENTRY = 9
    SKILL_LOAD = 10
    PROVIDER_STATUS = 11


class Role(Vocabulary):
    USER = 0
    ASSISTANT = 1
    SYSTEM = 2
    DEVELOPER = 3
    ANALYSIS = 4


class Scope(Vocabulary):
    MAIN = 0
    SUBAGENT = 1
    UNKNOWN = 2


class Completeness(Vocabulary):
    """The values run from best to worst, so the greatest of a set describes the set."""

    FULL = 0
    SUMMARY = 1
    TRUNCATED = 2
    UNLOADED = 3
    UNAVAILABLE = 4


class State(Vocabulary):
    """A state says how a call ended."""

    COMPLETED = 0
    FAILED = 1
    UNKNOWN = 2
    CANCELLED = 3
    PENDING = 4


class Harmless(Vocabulary):
    """These are the kinds of failure that leave no work open."""

    NO = 0
    # A person or a rule did not allow the call.
    REJECTED = 1
    # A file tool missed its file or its text, or a tool was called wrongly.
    SLIP = 2
    NO_MATCH = 3
    # A command only looked, and its failure is the answer.
    PROBE = 4
    # A passing test run logged an error.
    NOISE = 5
    # It tells of a check that runs elsewhere.
    STATUS = 6
    # Backlore itself found nothing.
    OWN = 7
    # A test was meant to fail. Only what the agent says next tells that, so it is never stored.
    INTENDED = 8


class Milestone(Vocabulary):
    BRANCH = 0
    COMMIT = 1
    PULL_REQUEST = 2
    FAILED_SKILL = 3


class Lifecycle(Vocabulary):
    COMPLETED = 0
    ABORTED = 1
    STARTED = 2
    RESUMED = 3
    FORKED = 4


class CapabilityKind(Vocabulary):
    TOOL = 0
    SKILL = 1


class Strength(Vocabulary):
    OBSERVED = 0
    CONFIRMED = 1
    INFERRED = 2


class ChainStatus(Vocabulary):
    RESOLVED = 0
    NEVER_SUCCEEDED = 1
    ABANDONED = 2
    UNKNOWN = 3


class FileAction(Vocabulary):
    READ = 0
    EDIT = 1
    WRITE = 2
    DELETE = 3
    MOVE = 4
    SEARCH = 5
    LIST = 6


class FilePhase(Vocabulary):
    ATTEMPTED = 0
    CONFIRMED = 1
    FAILED = 2
    UNKNOWN = 3


class PathRole(Vocabulary):
    TARGET = 0
    SOURCE = 1
    DESTINATION = 2


class SourceState(Vocabulary):
    COMPLETE = 0
    PARTIAL = 1
    MISSING = 2
    WINDOWED = 3


class Eligibility(Vocabulary):
    """Readers see only eligible sessions. An empty one is a log that holds no conversation, or none yet."""

    ELIGIBLE = 0
    EMPTY = 1
    UNKNOWN = 2
    EXCLUDED = 3
    PENDING_PURGE = 4
    PURGED = 5


class Place(Vocabulary):
    """A place says where in a conversation a text stands, as `search --in` names it."""

    PROMPT = 0
    ANSWER = 1
    THINKING = 2
    INPUT = 3
    OUTPUT = 4
    ERROR = 5
    CONTEXT = 6
    SUMMARY = 7


class Form(Vocabulary):
    """A form says what a text is beyond its kind and role, so that a transcript can show it as that."""

    # Nothing but white space.
    BLANK = 0
    # A request to the model failed.
    API_ERROR = 1
    # A command that the person ran in the client's shell, as with `!`, and what it printed.
    SHELL = 2
    SHELL_OUTPUT = 3
    # An image of the prompt before it, which the client logs apart.
    IMAGE = 4
    # The log holds only the heading of this message as plain text.
    ENCRYPTED = 5


# The keys of an event's `detail` that only transcripts read: its Form, how many images came with it, and the mark of
# the first turn of its parent that a fork leaves out.
TRANSCRIPT_DETAILS = ("form", "images", "forkedBefore")


def billing_terms(**terms: object) -> str | None:
    """Spell what sets a response's price beside its model, such as `speed=fast`. Standard terms are left out."""
    special = [
        f"{name}={value}"
        for name, value in terms.items()
        if type(value) is str and value not in _STANDARD_TERMS and value.isidentifier() and len(value) <= 40
    ]
    return " ".join(special) or None


def place_of(kind: int, role: int | None, state: int | None) -> int:
    """Return the `Place` of an event's text."""
    if kind == Kind.CAPABILITY_RESULT:
        return Place.ERROR if state == State.FAILED else Place.OUTPUT
    if kind == Kind.CAPABILITY_INVOCATION:
        return Place.INPUT
    if kind == Kind.VISIBLE_MESSAGE:
        return Place.PROMPT if role == Role.USER else Place.ANSWER
    if kind == Kind.COMPACTION:
        return Place.SUMMARY
    return Place.THINKING if role == Role.ANALYSIS else Place.CONTEXT


# `place_of` in SQL, over a row of events.
PLACE_OF_EVENT = f"""CASE kind
    WHEN {Kind.CAPABILITY_RESULT} THEN iif(state = {State.FAILED}, {Place.ERROR}, {Place.OUTPUT})
    WHEN {Kind.CAPABILITY_INVOCATION} THEN {Place.INPUT}
    WHEN {Kind.VISIBLE_MESSAGE} THEN iif(role = {Role.USER}, {Place.PROMPT}, {Place.ANSWER})
    WHEN {Kind.COMPACTION} THEN {Place.SUMMARY}
    ELSE iif(role = {Role.ANALYSIS}, {Place.THINKING}, {Place.CONTEXT}) END"""
