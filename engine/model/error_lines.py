"""These rules (`error-lines@1`) find the lines of a failure's output that say what went wrong, and their gist.

A gist is a line's words in lower case, with "#" for each path, number and id. Stored failures and the text that is
looked up pass through the same rules, so a change here needs a new INDEX_VERSION.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from ...schemas.errors import UsageError
from ...schemas.patterns import regex
from ..store.terms import fold

# From most to least telling.
MESSAGE, TEST, MENTION, TRAILER, OTHER = range(5)
LINES_OF_A_RANK = 20
_LINE_CHARACTERS = 300
_PIECE_CHARACTERS = 64 << 10
_HITS_OF_A_CUE = 100
# A command that is run again prints most of its lines again.
_REMEMBERED_LINES = 1024

# Only lines that hold one of these are looked at, which spares a sync from running the patterns over whole outputs.
_CUES = ("err", "fail", "exception", "fatal", "panic", "assert", "not found", "no such", "denied", "undefined ", ".go:",
         "refused", "conflict", "expect(", "fault (", "timed out", "unable to", "unresolved", "not exist", "rspec ",
         "not recognized", ".py:", "no matches found", "unknown ", "usage:", "would reformat")  # fmt: skip
_WIDE_CUES = ("●", "✕", "✖", "×", "›", "错误", "失败", "异常", "无法", "找不到", "未找到", "不存在", "拒绝")
_ESCAPE = regex(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CLIENT_TAG = regex(r"</?tool_use_error>")
_SOURCE_CODE = regex(
    r"""(?:except|raise|def|class|if|elif|return|import|from|with|throw|catch|const|let|var|at|File)[ (]"""
    r"""|[#/*>"'})]+(?![\w/])|\d+ *\||[\w.]+(?:\((?!\d+,\d+\)|received\))| = )"""
)
# What a runner says after any failure.
_TRAILER = regex(
    r"error: (?:could not compile|aborting due to|test failed, to rerun|subprocess-exited)|collect2: |[=_ ]{3,}"
    r"|g?make(?:\[\d+\])?: \*\*\* \[|npm (?:err!|error) (?:code|errno|path|command|a complete log|lifecycle)"
    r"|failed \(|fail(?:ures:)?$|fail\s+\S+(?:\s+[\d.(]+ ?s\)?|\s+\[.*\])?$|for more information|(?:script )?error:$"
    r"|(?:\w+:? )?(?:command|script|build|compilation) failed(?:$|\.| with| in)"
    r"|(?:found |tests?[a-z ]*:? [a-z. ]*|✖ )?(?:\d+ \w+[,;]? \(?)*\d+ (?:failed|errors?)\b"
    r"|\[error\] (?:$|-> |\[help |to see |re-run |for more |after correct|please refer|see |tests run"
    r"|symbol|location|(?:compilation error|failures|errors) ?:|failed to execute goal .*(?:compilation|test) failure)"
    r"|\[error\]$"
    r"|\[info\] build failure|failure: build failed|execution failed for task|> task \S+ failed|failed to compile\.$"
    r"|npm (?:err!|error) (?:to see a list|while resolving|fix the upstream|this command with|to accept an|for a full)"
    r"|elifecycle |✖ failing tests|-- configuring incomplete|\+ (?:categoryinfo|fullyqual)"
    r'|error: script "[^"]+" exited|(?:mise )?error task failed|error: found \d+ error|(?:\w+: )?× some \w+ were'
    r"|error: recipe .* failed|error command failed with exit"
)
_WARNING = regex(r"\W*(?:npm )?warn(?:ing)?\b")
# A line that says the same of any such failure, and where the next lines name what is at fault.
_WITH_DETAIL = regex(
    r"(?:cannot find symbol\n(?:.*\n){0,2}?.*?symbol *:|^thread 'main'.* panicked at .*:\n|^CMake Error.*:\n"
    r"|failed to push some refs.*\nhint:"
    r"|No solution found when resolving.*:\n\W*|Could not resolve dependency:\nnpm \S+) *(\S.*)",
    re.MULTILINE,
)
_TEST = regex(
    r"(?:--- )?FAIL(?:ED)?:? +\S|ERROR: \w+ \([\w.]+\)|[●✕✖×] (?!Console|No solution)|test \S+ \.\.\. FAILED"
    r"|(?:RESULT|Result|STATUS|Verdict): FAIL|\(fail\) |thread '(?!main').*panicked|rspec \S+ # |(?:\d+\) )?\[\w+\] › "
)
# A task runner puts the task's name before each line.
_TASK_NAME = regex(r"\[(?!error|warn|info|std)[a-z][\w:.-]*\] +(?!›)")
# A heading names the place and the rule, and the message follows.
_FRAMED = regex(r"^(\S+(?: [\w/]+)?)(?: +FIXABLE)? +━+\n\s*[×✖] ", re.MULTILINE)
# Go prints a test's log and its complaints alike.
_TEST_LOG = regex(r"[\w./-]+\.go:\d+: (?!.*\(\w+\)$)")
_TESTS_PASSED = regex(r"^\s*(?:--- PASS|=== (?:RUN|CONT|NAME)|ok\s|PASS$)", re.MULTILINE)
_ASSERTION = regex(r"^ ?(?:error )?(?:assert|expect)|\bwant\b| but was ", re.MULTILINE)
_NO_COMMAND = regex(
    r"command not found: (\S+)|([^\s:：]+)[:：] ?(?:command not found(?!: )|未找到命令)|^\S*sh: \d+: (\S+): not found"
)
# The gist starts where the match does, which drops a logger's prefix and a compiler's location.
_EXCEPTION = regex(r"\b(?:[A-Z]\w*)?(?:Error|Exception)(?: \[\w+\])?: +\S")
_QUALIFIED_EXCEPTION = regex(r"(?:E +)?(?:[a-z_]\w*\.)+(?=[A-Z]\w+: +\S)")
_BARE_EXCEPTION = regex(r"(?:E +)?(?:\w+\.)*([A-Z]\w*(?:Error|Exception))")
_DIAGNOSTIC = regex(
    r"\b(?:fatal error|error|ERROR|fatal|FATAL|panic)(?:\[\w+\]| [A-Z]+\d+)?: +\S|(?<=^E )  +assert "
    r"|^assertion .*failed|^expect\(received\)|(?<=\.go):\d+(?::\d+)?: |(?<=^npm ERR! )\S|(?<=^npm error )\S"
    r"|undefined reference|^CONFLICT \(|Segmentation fault|(?:错误|异常|失败)[:：] ?\S"
    r"|(?<=\[ERROR\] )\S|^[eE]: \S|(?<=\d  )error  +\S|^Module not found: |^CMake Error|^thread 'main'.*panicked"
    r"|(?<=^E )  +fixture '|^× No solution|The term '.+' is not recognized|(?<=: ).*\(\w+Error\)$"
    r"|(?<=: )× |(?<=\.py):\d+:\d+: [A-Z]+\d+ |no matches found: |(?<=^mise ERROR )\S|^Would reformat: |^level=error "
    r"|\b(?:[Uu]nknown|unrecognized|illegal|invalid) (?:option|flag|JSON field)"
)
_SYSTEM_ERROR = regex(r": (?:no such file or directory|permission denied|connection refused)")
_MENTION = regex(
    r"\b(?:err(?:ors?|no)?|fail(?:s|ed|ure)?|exception|fatal|panic(?:ked)?|assert(?:ion)?|not found|no such|denied"
    r"|undefined|refused|conflicts?|timed out)\b"
)
# What agents put around a command's output, and rules drawn with punctuation.
_FRAME = regex(
    r"(?:metadata: |\[)?(?:exit[ _]code|chunk id|wall time|process exited|original token count|duration_seconds)\b"
    r"|output:$|\[std(?:err|out)\]$|\W*$|traceback \(most|file \".*\", line \d|\[\*\] \d+ fixable"
)
# A module is named like a path, but its last part is no accident of one machine.
_MODULE = regex(r"""\b(module|package|resolve|import) ['"]?[^\s'"]*/(?=[^\s'"/]+)""")
# So is the name of a file that is missing.
_MISSING_FILE = regex(
    r"""((?:directory|found|exist|file)[:,]? (?:open |stat )?['"]?)[^\s'"]*/(?=[^\s'"/]+)"""
    r"""|()(?<![^\s'"])[^\s'"]*/(?=[^\s'"/]+['"]?: no such file)"""
)
_IS_MISSING = regex(r"no such file|not found: |no matches found|not exist|cannot find \w+ file")
_VARYING = regex(
    r"(?<![^\s'\"`(\[<=:,])(?:[a-z]:(?=[/\\]))?[^\s'\"`()\[\]<>=:,/\\]*+[/\\][^\s'\"`()\[\]<>:,]*"
    r"|\b[\w-]++\.[a-z]{1,4}(?=:\d|::|\(\d)|\b(?=[a-f]*\d)[0-9a-f]{7,}(?:-[0-9a-f]+)*\b|(?<![a-z_\d])\d[a-z\d_.]*"
)
_MAY_VARY = regex(r"[\d/\\]|::")
_WORD = regex(r"[a-z0-9_]+|[=!<>]=|#|[^\W\x00-\x7f]")
_UUID = regex(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UUID_MIDDLE = regex(r"-[0-9a-f]{4}-[0-9a-f]{4}-")
_HEX = regex(r"0x(?<!\w0x)[0-9a-f]+\b")
_PATH = regex(r"(?:[a-z]:[/\\]|/)[^\s:'\"`]*")
_SLASHED = regex(r"/[^\s:'\"`]*")
_NUMBER = regex(r"[0-9](?<!\w[0-9])[0-9]*\b")
_LONGEST_WORD = 1 << 20


class KeyLine(NamedTuple):
    rank: int
    text: str
    gist: str

    @property
    def words(self) -> int:
        """Count the gist's words. Outside ASCII a gist has single characters, two of which count as a word."""
        return sum(1 + word.isascii() for word in self.gist.split() if word[0] not in "#=!<>") // 2


def key_lines(texts: Iterable[str], weakest: int = OTHER) -> list[KeyLine]:
    """Return an output's key lines down to a rank, the most telling first.

    If no line tells anything, its last lines stand in.
    """
    ranks: list[dict[str, KeyLine]] = [{}, {}, {}, {}]
    raised, tail = None, ""
    for piece in _pieces(texts):
        tail = (tail + piece)[-2000:] if len(piece) < 2000 else piece[-2000:]
        for line in _cued_lines(_FRAMED.sub(r"\1: × ", piece) if "━" in piece else piece):
            rank, telling, is_exception = _judge(line)
            if rank == OTHER or rank > weakest or (len(ranks[rank]) == LINES_OF_A_RANK and not is_exception):
                continue
            if words := gist(telling):
                found = KeyLine(rank, line, words)
                # A traceback ends with its error, while a compiler's first error is the one to mend.
                if is_exception and (raised or not ranks[MESSAGE]):
                    raised = ranks[MESSAGE].get(words, found)
                if len(ranks[rank]) < LINES_OF_A_RANK:
                    ranks[rank].setdefault(words, found)
    messages, tests, mentions, trailers = ranks
    if messages and not tests and _TESTS_PASSED.search(tail):
        messages = {words: line for words, line in messages.items() if not _TEST_LOG.match(line.text)}
    if raised:
        messages = {raised.gist: raised} | messages
    if messages or tests:
        return [*messages.values(), *tests.values()]
    return list(mentions.values()) or [*(_last_lines(tail, trailers) if weakest == OTHER else ()), *trailers.values()]


def is_assertion(gists: str) -> bool:
    """Tell whether a gist has a test runner's own wording, which is the same whichever test failed."""
    return bool(_ASSERTION.search(gists))


@lru_cache(_REMEMBERED_LINES)
def gist(line: str) -> str:
    """Return a line's words in lower case, with "#" for each path, number and id."""
    line = fold(line)
    words = " ".join(_WORD.findall(_masked(line) if _MAY_VARY.search(line) else line))
    while "# #" in words:
        words = words.replace("# #", "#")
    return words.removeprefix("#").lstrip()


def plain(text: str) -> str:
    """Remove colours from a text, and give each state of a progress bar its own line."""
    text = _ESCAPE.sub("", text) if "\x1b" in text else text
    text = _CLIENT_TAG.sub("", text) if "_error>" in text else text
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")


def _masked(line: str) -> str:
    if _IS_MISSING.search(line):
        line = _MISSING_FILE.sub(r"\1 # ", line)
    return _VARYING.sub(" # ", _MODULE.sub(r"\1 # ", line))


def _pieces(texts: Iterable[str]) -> Iterator[str]:
    """Yield plain text in pieces of bounded size, cut between lines unless a line is longer than that."""
    pending = ""
    for text in texts:
        for start in range(0, len(text), _PIECE_CHARACTERS):
            if pending:
                cut = pending.rfind("\n") + 1 or (len(pending) if len(pending) > _PIECE_CHARACTERS else 0)
                yield plain(pending[:cut])
                pending = pending[cut:]
            pending += text[start : start + _PIECE_CHARACTERS]
    yield plain(pending)


def _cued_lines(text: str) -> list[str]:
    # "İ" alone grows in lower case, which would shift every offset.
    lowered, cues = (text.lower(), _CUES) if text.isascii() else (text.replace("İ", "i").lower(), _CUES + _WIDE_CUES)
    lines = {}
    for cue in [cue for cue in cues if cue in lowered]:
        at, hits = lowered.find(cue), 0
        while at >= 0:
            start, end = lowered.rfind("\n", 0, at) + 1, lowered.find("\n", at)
            end = len(text) if end < 0 else end
            lines[start] = lines.get(start) or _with_detail(text, max(start, at - _LINE_CHARACTERS // 2), end)
            hits += 1
            # In a flood of such lines, the first ones and the last stand for all.
            at = (lowered.find if hits < _HITS_OF_A_CUE else lowered.rfind)(cue, end)
    found = [lines[start][:_LINE_CHARACTERS] for start in sorted(lines)]
    return [part for line in found for part in _parts(line)] if "FAILED " in text else found


def _with_detail(text: str, start: int, end: int) -> str:
    line = text[start:end].strip()
    if line.startswith("[") and (task := _TASK_NAME.match(line)):
        line = line[task.end() :]
    # This spares most lines the search, so it must let through every line that `_WITH_DETAIL` knows.
    may_go_on = line.endswith((":", "symbol")) or "failed to push" in line
    if may_go_on and (found := _WITH_DETAIL.search(text, start, start + 3 * _LINE_CHARACTERS)):
        return f"{line.removesuffix(':')}: {found[1].strip()}" if found.start() < end else line
    return line


def _parts(line: str) -> list[str]:
    """Split a line of pytest's summary into its test and its message. A message that was cut short is dropped."""
    test, dash, message = line.partition(" - ")
    if not (dash and test.startswith("FAILED ")):
        return [line]
    return [test] if message.endswith("...") else [test, f"E   {message}"]


@lru_cache(_REMEMBERED_LINES)
def _judge(line: str) -> tuple[int, str, bool]:
    """Return a line's rank, the part of it that tells, and whether it is an exception."""
    lowered = line.lower()
    if _SOURCE_CODE.match(line) or _WARNING.match(lowered):
        return OTHER, line, False
    if _TEST.match(line) and not _TRAILER.match(lowered):
        name = line.partition(" (")[0].partition(" [")[0] if line.endswith("s]") else line.partition(" (")[0]
        # The slash before a Go subtest is no path's.
        return TEST, name.replace("/", " ") if line.startswith("--- ") else name, False
    if _TEST_LOG.match(line) and re.search(r"\b(?:INFO|DEBUG)\b", line):
        return OTHER, line, False
    if "Error" in line or "Exception" in line:
        if found := _EXCEPTION.search(line):
            return MESSAGE, line[found.start() :], True
        if found := _BARE_EXCEPTION.fullmatch(line):
            return MESSAGE, found[1], True
    if found := _QUALIFIED_EXCEPTION.match(line):
        return MESSAGE, line[found.end() :], True
    if _TRAILER.match(lowered):
        return TRAILER, line, False
    if found := _DIAGNOSTIC.search(line):
        return MESSAGE, line[found.start() :], False
    if ("not found" in lowered or "未找到" in line) and (found := _NO_COMMAND.search(lowered)):
        return MESSAGE, f"{found[found.lastindex or 0]} command not found", False
    if _SYSTEM_ERROR.search(lowered):
        return MESSAGE, line, False
    return MENTION if not line.isascii() or _MENTION.search(lowered) else OTHER, line, False


def _last_lines(tail: str, trailers: dict[str, KeyLine]) -> list[KeyLine]:
    lines = (line.strip()[:_LINE_CHARACTERS] for line in tail.rsplit("\n", 12)[::-1])
    found = (KeyLine(OTHER, line, gist(line)) for line in lines if not _FRAME.match(line.lower()))
    return list(islice((line for line in found if line.gist and line.gist not in trailers), 3))


def normalize_error(text: str) -> str:
    # The cheap tests spare most texts the patterns that must be tried at every character.
    text = unicodedata.normalize("NFC", text).lower()
    if _UUID_MIDDLE.search(text):
        text = _UUID.sub("<uuid>", text)
    text = _HEX.sub("<hex>", text)
    text = (_PATH if ":/" in text or ":\\" in text else _SLASHED).sub("<path>", text)
    return " ".join(_NUMBER.sub("<number>", text).split())


def error_signature(chunks: Iterable[bytes]) -> str:
    """Hash an error's text with its paths, numbers and ids masked."""
    digest, separator = sha256(), b""
    for piece in _whole_words(chunks):
        if normalized := normalize_error(piece.decode()):
            digest.update(separator + normalized.encode())
            separator = b" "
    return digest.hexdigest()


def _whole_words(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield pieces that end at white space. No rule reaches across it, so each can be normalised alone."""
    pending = b""
    for chunk in chunks:
        cut = max(pending.rfind(b" "), pending.rfind(b"\n"), 0) or (len(pending) if len(pending) > _LONGEST_WORD else 0)
        if cut:
            yield pending[:cut]
        pending = pending[cut:] + chunk
    yield pending


def condensed(texts: Iterable[str]) -> str:
    """Reduce an output of any length to the few lines that `filters.text` needs of it."""
    if not (lines := key_lines(texts)):
        raise UsageError(
            "The error text has no words to look for.",
            "Give the error's message. In a pipe, add 2>&1: pytest 2>&1 | backlore fix",
        )
    # The last lines come latest first, and must be read as such again.
    return "\n".join(line.text for line in (lines[::-1] if lines[0].rank == OTHER else lines))
