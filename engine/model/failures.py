"""This module judges one call's output: whether it shows a failure, what about, and whether that is harmless.

A sync stores its verdicts, so a change here needs a new INDEX_VERSION.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec

from ...schemas.facts import Harmless
from ...schemas.patterns import regex
from .error_lines import MESSAGE, OTHER, TEST, KeyLine, is_assertion, key_lines, plain
from .shell import steps_of
from .toolbox import CHECKS, Job, job_of

# What an error is about: how the call was put, the machine's state, a test, the code, or anything else.
Fault = Literal["usage", "setup", "test", "lint", "code", "other"]
_USAGE = regex(
    r"(?:unknown|unrecognized|unexpected|invalid|illegal|no such) (?:\w+ )?(?:option|flag|argument|\w*command|task)"
    r"|\busage:|command not found|is not recognized|no matches found|no such file or directory|no task \S+ found"
    r"|file or directory not found|script not found|missing script|no rule to make target|unmatched [\"'`]"
    r"|unknown (?:json field|revision|skill)|did not match any|named files must|failed to parse jq|: \S+: not found"
    r"|requires? (?:an? |at least )?\w* ?arg|accepts \d+ arg|parse error near|syntax error near|未找到命令"
)
_SETUP = regex(
    r"no module named|cannot find (?:module|package)|can't resolve|not found in module|not trusted|go\.(?:mod|sum)"
    r"|not installed|permission denied|connection refused|already in use|lock ?file|would have printed|would reformat"
    r"|not (?:\w+ )?formatted|failed to push|were rejected"
)
_IN_A_FILE = regex(r"([\w-]+\.\w{1,5})(?::\[?\d+[:,]\d+|\(\d+,\d+\)|:\d+: error)|\berror\[E\d+\]")
_LINT_RULE = regex(
    r"\.go:\d+(?::\d+)?: .* \((?!typecheck)([a-z][a-z0-9]{2,})\)$| lint/\w+/(\w+)|\.pyi?:\d+:\d+: ([A-Z]+\d+) "
    r"|\d  error  .*  ([@\w/-]+)$"
)
_NOT_ALLOWED = regex(
    r"requires? approval|requested permissions|permission to run this tool was denied|could not request permission"
    r"|permission (?:to use .{0,400}|for this .{0,40})(?:denied|declined|granted)"
    r"|rejected by (?:the )?user|user (?:rejected|denied|declined|doesn't want)|was blocked|aborted by user",
    re.IGNORECASE | re.DOTALL,
)
_SLIP = regex(r"InputValidationError|No such tool|is not running|No (?:task|shell) found|Unknown process id")
_NONE_FAILED = regex(
    r"\b0 fail|\b\d+ pass(?:ed|ing)?\b|^ok\s+\S|^(?:PASS|OK)\b|test result: ok|BUILD SUCCESS|tests passed|^Passed!",
    re.MULTILINE,
)
_SOME_FAILED = regex(r"\b[1-9]\d* (?:fail|error)|^FAIL|exited with code [1-9]|task failed", re.MULTILINE)
_SAYS_FAILED = regex(r"^(?:RESULT|Result|STATUS|Verdict): FAIL.*", re.MULTILINE)
# Some clients put this on the first line of what a command printed.
_CLIENT_LABEL = regex(r"\A(?:<untrusted_context>\n)?Output: ")
_HEAD, _TAIL, _MOST_TOPICS, _FEW_MESSAGES = 700, 3000, 8, 3


class Verdict(NamedTuple):
    """A verdict holds the columns of a row of failures that come from the call's output."""

    harmless: int
    line: str | None
    gists: str | None
    # A JSON list.
    topics: str


def jobs_of(command: str | None) -> list[Job]:
    return [job_of(step) for step in steps_of(command or "")]


def hides_status(command: str | None) -> bool:
    """Tell whether a pipe or a later step hides how a program ended, so that only its output shows a failure."""
    return any(job.step.is_unseen and job.is_work for job in jobs_of(command))


def fault_of(line: str | None, gists: str | None = None) -> Fault:
    """Say what an error is about. `gists` are those of its whole output."""
    lowered = (line or "").lower()
    if _IN_A_FILE.search(line or "") and not _SETUP.search(lowered):
        return "lint" if lint_rule(line or "") else "code"
    if _SETUP.search(lowered):
        return "setup"
    is_a_test = any(one.rank == TEST for one in key_lines([line or ""], TEST))
    if is_a_test or is_assertion(gists or "") or re.search(r"(?m)^ fail(?:ed)? (?!to )", gists or ""):
        return "test"
    return "usage" if _USAGE.search(lowered) else "lint" if lint_rule(line or "") else "other"


def file_at_fault(line: str | None) -> str | None:
    """Return the name of the file in which a compiler or a linter places an error."""
    return found[1] if (found := _IN_A_FILE.search(line or "")) else None


def lint_rule(line: str) -> str | None:
    return found[found.lastindex or 0] if (found := _LINT_RULE.search(line)) else None


def says_tests_passed(output: str) -> bool:
    """Tell whether a test runner's totals say so. They outrank any error that a passing test has logged."""
    return bool(_NONE_FAILED.search(output)) and not _SOME_FAILED.search(output)


class Output:
    """An output of any length is read once, for its key lines and its two ends."""

    def __init__(self, texts: Iterable[str], weakest: int = OTHER) -> None:
        self.head = self.tail = ""
        self.lines = key_lines(self._noting_ends(texts), weakest)
        self.tail = plain(self.tail)

    @property
    def shows_an_error(self) -> bool:
        return bool(self.lines) and self.lines[0].rank <= TEST

    @property
    def names_a_failed_test(self) -> bool:
        return any(line.rank == TEST for line in self.lines)

    def _noting_ends(self, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            text = text if self.head else _CLIENT_LABEL.sub("", text)
            self.head += text[: _HEAD - len(self.head)]
            self.tail = (self.tail + text[-_TAIL:])[-_TAIL:]
            yield text


def judge_failed(command: str | None, exit_code: int | None, texts: Iterable[str], *, names_files: bool) -> Verdict:
    """Judge a call that its log calls failed."""
    output, jobs = Output(texts), [job for job in jobs_of(command) if job.purpose != "routine"]
    first = output.lines[0] if output.lines else None
    is_silent = not first or first.rank > TEST
    is_misused = bool(first) and fault_of(first.text) == "usage" and "no such file" not in first.text.lower()
    last = jobs[-1] if jobs else None
    harmless = Harmless.NO
    if exit_code is None and _NOT_ALLOWED.search(output.head):
        harmless = Harmless.REJECTED
    elif command is None:
        harmless = Harmless.SLIP if names_files or _SLIP.search(output.head) else Harmless.NO
    elif last and last.purpose == "own":
        harmless = Harmless.OWN
    elif any(job.purpose == "poll" for job in jobs) and is_silent:
        harmless = Harmless.STATUS
    elif last and exit_code in (1, None) and is_silent and _is_search(last) and not is_misused:
        harmless = Harmless.NO_MATCH
    elif jobs and not is_misused and not any(job.is_work for job in jobs):
        harmless = Harmless.PROBE
    return _verdict(harmless, output.lines)


def judge_completed(command: str, size: int, texts: Iterable[str]) -> Verdict | None:
    """Judge a command that its log calls a success. Return None if its output shows nothing else."""
    jobs = jobs_of(command)
    hidden, tests = ([job for job in jobs if job.is_work and wanted(job)] for wanted in (_is_unseen, _is_test))
    if any(job.purpose == "own" for job in jobs):
        return None
    if not hidden and not tests and any(job.purpose == "other" and job.may_change_things for job in jobs):
        # Some programs print that they failed, and exit with 0.
        verdicts = [found[0] for text in texts if ": FAIL" in text and (found := _SAYS_FAILED.search(text))]
        return _verdict(Harmless.NO, key_lines(verdicts)) if verdicts and not _quotes_text(jobs) else None
    if not hidden and not tests:
        # What a program that only looks prints is stored text, unless it is a short complaint of its own.
        if size >= _HEAD or not any(job.step.is_unseen for job in jobs):
            return None
        lines = key_lines(texts, TEST)
        is_complaint = lines and lines[0].rank == MESSAGE and re.match(r"error: .*(?:argument|option)", lines[0].text)
        return _verdict(Harmless.NO, lines) if is_complaint else None
    output = Output(texts, TEST)
    if not output.shows_an_error:
        return None
    # A plugin's verdict, such as on coverage, may leave the exit status alone.
    if tests and any(line.rank == TEST and line.text in output.tail.splitlines()[-3:] for line in output.lines):
        return _verdict(Harmless.NO, output.lines)
    if tests and not output.names_a_failed_test and says_tests_passed(output.tail):
        is_alone = all(job.purpose == "test" or job.rewrites_code for job in hidden)
        if is_alone or fault_of(output.lines[0].text) == "other":
            return _verdict(Harmless.NOISE, output.lines)
    is_a_sign = not output.lines[0].text[0].isascii()
    if is_a_sign and not any(job.purpose in CHECKS or job.program == "git" for job in hidden):
        # Other programs draw lists with the same signs.
        return None
    is_telling = fault_of(output.lines[0].text) != "other" and any(job.language or _is_test(job) for job in hidden)
    return _verdict(Harmless.NO, output.lines) if hidden and (is_telling or not _quotes_text(jobs)) else None


def is_hidden_failure(command: str, text: str) -> bool:
    verdict = judge_completed(command, len(text), [text])
    return verdict is not None and not verdict.harmless


def _quotes_text(jobs: list[Job]) -> bool:
    """Tell whether a line prints stored text, in which an error is not its own."""
    return any(job.purpose in ("look", "search") and job.words[:2] != ("git", "status") for job in jobs)


def _is_unseen(job: Job) -> bool:
    return job.step.is_unseen


def _is_test(job: Job) -> bool:
    return job.purpose == "test"


def _is_search(job: Job) -> bool:
    return job.step.filters[-1] in ("grep", "egrep", "rg") if job.step.filters else job.purpose == "search"


def _verdict(harmless: int, lines: list[KeyLine]) -> Verdict:
    if not lines:
        return Verdict(harmless, None, None, "[]")
    tests = [line for line in lines if line.rank == TEST]
    if tests and len(lines) - len(tests) > _FEW_MESSAGES and fault_of(lines[0].text) == "other":
        # Among many messages, most are what passing tests logged.
        first = next((line for line in lines if is_assertion(line.gist)), tests[0])
        lines = [first, *(line for line in lines if line != first)]
    rules = [f"rule {rule}" for line in lines if (rule := lint_rule(line.text))]
    is_about_tests = tests and fault_of(lines[0].text) in ("test", "other") and not _names_its_cause(lines[0])
    topics = rules or [line.gist for line in (tests if is_about_tests else lines[:1])]
    listed = msgspec.json.encode(list(dict.fromkeys(topics))[:_MOST_TOPICS]).decode()
    return Verdict(harmless, lines[0].text, "".join(f" {line.gist} \n" for line in lines), listed)


def _names_its_cause(line: KeyLine) -> bool:
    """Tell whether a line is an exception that means the same in any test."""
    return bool(re.match(r"\w+(?:error|exception) ", line.gist)) and not is_assertion(line.gist)
