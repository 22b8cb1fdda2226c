"""This module finds the session and the edits behind a commit. It needs no repository, but uses one that is there."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from ...schemas import paths, system
from ...schemas.errors import NotFound
from ...schemas.everyday import CommitBlame
from ...schemas.facts import POSITION_BITS, POSITION_MASK, FilePhase, Milestone, Place
from ...schemas.times import DAY, END_OF_TIME
from ..model.attempts import call_folder
from ..model.diffs import CHANGES_A_FILE
from ..model.failures import jobs_of
from ..model.filters import Subset
from ..model.projects import projects_of
from ..model.sessions import OF_SESSION, with_subagents
from ..search.matches import EVENT_OF_DOCUMENT, SPAN_OF_DOCUMENT
from ..store import events, terms
from ..store.rollups import time_of
from ..store.snapshot import Snapshot
from .blame import MOST_BYTES, authors_of, origin_of, text_lines

_HASH = re.compile(r"[0-9a-f]{7,64}", re.IGNORECASE)
_MOST_FILES, _MOST_EDITS, _OUTPUTS_READ, _TELLING_SUBJECT = 30, 100, 20, 20
# The commit's own clock and the log's may differ by this much.
_SLACK = 600_000
_SQUASHED = re.compile(r"\(#(\d+)\)$|^Merge pull request #(\d+)")
_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class _Commit(NamedTuple):
    hash: str
    subject: str | None = None
    # A rebase keeps when it was written, and changes when it was committed. Both are known only from git.
    written_at: int | None = None
    committed_at: int | None = None
    checkout: Path | None = None
    # Without git: the first event that lists it.
    listed_in: int | None = None


class _Made(NamedTuple):
    id: int
    at: int | None
    name: str
    subject: str | None
    cwd: str | None


def blame_commit(subset: Subset, name: str, folder: Path) -> CommitBlame:
    """Explain a hash, or any other name of a commit that git knows in a folder."""
    if not (commit := _from_git(name, folder) or (_HASH.fullmatch(name) and _from_logs(subset, name.lower()))):
        next_step = "Give a path from here, or a hash. For a file that is gone: backlore recipe file-history PATH"
        raise NotFound(f"{name[:200]!r} is neither a file nor a commit here.", next_step)
    made, matched_by = _making_of(subset, commit)
    edits = _edits_in(subset, commit) if commit.checkout else []
    if made and not commit.checkout:
        edits = _edits_before(subset, made)
    snapshot, subject = subset.snapshot, commit.subject or (made and made.subject)
    made_by = made and origin_of(snapshot, _call_at(snapshot, made.id))
    origins = [origin_of(snapshot, *edit) for edit in edits[:_MOST_EDITS]]
    return CommitBlame(commit.hash, subject, made_by, matched_by, origins, "lines" if commit.checkout else "session")


def _call_at(snapshot: Snapshot, id_: int) -> int:
    """Return the call whose result tells of a milestone, else the event that does."""
    call = f"SELECT ifnull((id & ~{POSITION_MASK}) + call, id) FROM events WHERE id <= ? ORDER BY id DESC LIMIT 1"
    return snapshot.value(call, (id_,))


def _making_of(
    subset: Subset, commit: _Commit
) -> tuple[_Made | None, Literal["hash", "subject", "pull-request"] | None]:
    same_hash = "length(name) >= 7 AND substr(name, 1, length(?1)) = substr(?1, 1, length(name))"
    if made := _milestones(subset, Milestone.COMMIT, same_hash, commit.hash):
        return made[0], "hash"
    projects = projects_of(subset.snapshot)
    is_known = commit.checkout and projects.has_sessions_around(str(commit.checkout))
    project = projects.of(str(commit.checkout)) if is_known else None

    def is_here(one: _Made) -> bool:
        return project is None or (one.cwd is not None and projects.of(one.cwd) == project)

    if commit.subject:
        # A subject such as "Fix tests" recurs, so the time and the project must speak for it too.
        same_subject = f"subject = ?1 OR (length(subject) > {_TELLING_SUBJECT} AND instr(?1, subject) = 1)"
        made = _milestones(subset, Milestone.COMMIT, same_subject, commit.subject)
        if (written := commit.written_at) is not None:
            near = sorted((abs((one.at or 0) - written), one) for one in made)
            is_telling = len(commit.subject) > _TELLING_SUBJECT
            made = [one for apart, one in near if apart <= (-1, _SLACK, DAY)[is_telling + is_here(one)]]
        elif listed := commit.listed_in:
            made = [one for one in reversed(made) if listed & ~POSITION_MASK <= one.id <= listed] or made
        if made and (written is not None or len({one.id >> POSITION_BITS for one in made}) == 1):
            return made[0], "subject"
    if project and (number := _SQUASHED.search(commit.subject or "")):
        opened = _milestones(subset, Milestone.PULL_REQUEST, "name GLOB '*/' || ?1", number[1] or number[2])
        if first := next(filter(is_here, opened), None):
            return first, "pull-request"
    return None, None


def _milestones(subset: Subset, kind: int, condition: str, value: str) -> list[_Made]:
    rows = subset.snapshot.rows(
        f"""SELECT m.id, m.at, name, subject, cwd
            FROM milestones m CROSS JOIN sessions s ON s.id = m.id >> {POSITION_BITS}
            WHERE kind = {kind} AND ({condition}) AND {subset.sessions} ORDER BY m.copied, m.at""",
        (value,),
    )
    return list(map(_Made._make, rows))


def _from_logs(subset: Subset, hash_: str) -> _Commit:
    """Take a commit's subject from any output that listed it, since the call that made it may have printed no hash."""
    listed = re.compile(
        rf"^[*| ]*(?:commit )?(?P<hash>{hash_[:7]}[0-9a-f]*)(?: \([^)\n]*\))?"
        r"(?: +|\n(?:\w+: .*\n)+\n {4})(?P<subject>\S.*?)(?: \(\d+ \w+ ago\).*)?$",
        re.MULTILINE,
    )
    found = f"""e.id IN (SELECT {EVENT_OF_DOCUMENT} FROM other_text(?) t CROSS JOIN spans p ON {SPAN_OF_DOCUMENT}
                        ORDER BY t.rowid LIMIT {_OUTPUTS_READ}) ORDER BY e.at"""
    match = f"{terms.phrase(hash_[:7])}* AND ({terms.PLACE_TERMS[Place.OUTPUT]} OR {terms.PLACE_TERMS[Place.ERROR]})"
    for event in list(events.select_events(subset.snapshot, found, (match,))):
        for line in listed.finditer(events.content_of(subset.snapshot, event).head(MOST_BYTES)[0]):
            if line["hash"].startswith(hash_) or hash_.startswith(line["hash"]):
                return _Commit(hash_, line["subject"].strip(), listed_in=event.id)
    return _Commit(hash_)


def _edits_before(subset: Subset, made: _Made) -> list[tuple[int, str]]:
    """Return the edits that a session and its sub-agents made in a commit's checkout since their last commit there."""
    snapshot, family = subset.snapshot, with_subagents(f"id = {made.id >> POSITION_BITS}")
    checkout = _checkout_of(snapshot, made.id, made.cwd)
    earlier = snapshot.rows(
        f"""SELECT id, at FROM milestones WHERE id BETWEEN ?1 & ~{POSITION_MASK} AND ?1 - 1
            AND kind = {Milestone.COMMIT} AND subject IS NOT ?2 ORDER BY id DESC""",
        (made.id, made.subject),
    )
    since = next((at for id_, at in earlier if _checkout_of(snapshot, id_, made.cwd) == checkout), None)
    rows = snapshot.rows(f"""
        SELECT (b.id & ~{POSITION_MASK}) + (SELECT call FROM events WHERE id = b.id), b.path, s.cwd
        FROM sessions s CROSS JOIN files b ON b.id {OF_SESSION}
        WHERE {family} AND {CHANGES_A_FILE} AND b.phase = {FilePhase.CONFIRMED}
          AND {time_of("b")} BETWEEN {since or 0} AND {made.at or END_OF_TIME} ORDER BY {time_of("b")}, b.id""")
    edits = [(call, paths.located(path, cwd)) for call, path, cwd in rows]
    return [(call, path) for call, path in edits if paths.relative_to(path, checkout)]


def _checkout_of(snapshot: Snapshot, milestone: int, cwd: str | None) -> str | None:
    """Return the checkout in which the command of a milestone ran."""
    call = _call_at(snapshot, milestone)
    jobs = jobs_of(snapshot.value("SELECT command FROM uses WHERE id = ?", (call,)))
    folder = next((job.step.folder for job in jobs if job.program == "git" and "commit" in job.words), ".")
    folder = paths.located(folder, call_folder(snapshot, call, cwd))
    return projects_of(snapshot).checkout_of(folder) if paths.is_absolute(folder) else None


def _edits_in(subset: Subset, commit: _Commit) -> list[tuple[int, str]]:
    """Return the edits that wrote the lines which a commit adds, whoever made the commit."""
    assert commit.checkout and commit.committed_at is not None
    before = Subset(subset.snapshot, subset.filters._replace(until=commit.committed_at + _SLACK))
    edits = {}
    for path, lines, added in _additions(commit.hash, commit.checkout):
        authors = authors_of(before, commit.checkout / path, lines, added, seconds=0.2)
        edits |= {(edit.call, edit.path): edit.at for n in added if (edit := authors[n])}
    return sorted(edits, key=edits.__getitem__)


def _additions(hash_: str, checkout: Path) -> Iterator[tuple[str, list[str], list[int]]]:
    """Yield each text file that a commit changes, with its lines then and the indexes of the new ones."""
    show = ("show", "--format=", "--first-parent", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")
    names = _git(checkout, *show, "--name-only", "-z", "--diff-filter=AM", hash_).decode(errors="replace")
    for path in list(filter(None, names.split("\0")))[:_MOST_FILES]:
        size = _git(checkout, "cat-file", "-s", f"{hash_}:{path}")
        if (
            size
            and int(size) <= MOST_BYTES
            and (lines := text_lines(_git(checkout, "cat-file", "blob", f"{hash_}:{path}")))
        ):
            hunks = _HUNK.findall(_git(checkout, *show, "--unified=0", hash_, "--", path))
            yield path, lines, [n for at, count in hunks for n in range(int(at) - 1, int(at) - 1 + int(count or 1))]


def _from_git(name: str, folder: Path) -> _Commit | None:
    if name.startswith("-") or "\0" in name:
        return None
    if not (hash_ := _git(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").decode().strip()):
        return None
    said = _git(folder, "show", "--no-patch", "--no-show-signature", "--format=%at%n%ct%n%s", hash_)
    written, committed, subject = said.decode(errors="replace").split("\n")[:3]
    top = _git(folder, "rev-parse", "--show-toplevel").decode(errors="replace").strip()
    return _Commit(hash_, subject, int(written) * 1000, int(committed) * 1000, Path(top) if top else None)


def _git(folder: Path, *arguments: str) -> bytes:
    """Return what git prints, or nothing if it fails or is not installed."""
    try:
        command = [system.require_program(f"git{system.EXE}"), "--literal-pathspecs", "-C", str(folder), *arguments]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return b""
