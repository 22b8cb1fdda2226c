"""This module reads the branch, commits and pull requests from the output of git and its kin."""

import re

from ...engine.model.failures import jobs_of
from ...engine.store.content import Content
from ...schemas.facts import Milestone
from .events import EventLog

_CHARACTERS, _SUBJECT_CHARACTERS = 256 << 10, 200
_BRANCH = re.compile(
    r"^(?:Switched to (?:a new |and reset )?branch '|Already on '|On branch |## (?=\S+(?:\.\.\.\S.*)?$)"
    r"|\[(?=\S+ [0-9a-f]{7,40}\] ))([^\s'.]+(?:\.[^\s'.]+)*)",
    re.MULTILINE,
)
_COMMIT = re.compile(r"^\[[^\]\n]+ ([0-9a-f]{7,40})\] (.*)", re.MULTILINE)
_HASH = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b")
_MESSAGE = re.compile(r"""\bcommit\b[^\n]*? (?:-[a-z]*m|--message)[ =]?["'](?:\$\(cat <<-?\S+\n\s*)?([^\n"']+)""")
_TITLE = re.compile(r"""\b[pm]r create\b.*? (?:--title|-t)[ =](["'])(?!\$)([^\n]+?)(?<!\\)\1""", re.DOTALL)
_TITLE_IN_REPLY = re.compile(r'\btitle"?: ?"?([^"\n]+)')
_PULL_REQUEST = re.compile(r"https://[\w.-]+/[\w./-]+/(?:pull|merge_requests)/\d+")
_COMMITTING = {"commit", "cherry-pick", "revert", "rebase", "merge"}
_TELLING_THE_BRANCH = {"status", "checkout", "switch", "commit"}


def note_milestones(log: EventLog, position: int, command: str, output: Content, *, passed: bool) -> None:
    # A repository in a temporary folder is an experiment.
    if ("git" not in command and " create" not in command) or "mktemp -d" in command:
        return
    jobs = jobs_of(command)
    of_git = {job.words[1] for job in jobs if job.program == "git" and len(job.words) > 1}
    opens = any(job.words[:3] in (("gh", "pr", "create"), ("glab", "mr", "create")) for job in jobs)
    if not (opens or of_git & (_COMMITTING | _TELLING_THE_BRANCH)):
        return
    text = output.head(_CHARACTERS)[0]
    if of_git & _TELLING_THE_BRANCH and not log.state.logs_its_branch:
        for branch in _BRANCH.findall(text)[-1:]:
            log.milestone(Milestone.BRANCH, branch, None, position)
    commits = _COMMIT.findall(text) if of_git & _COMMITTING else []
    if not commits and passed and "commit" in of_git and (message := _MESSAGE.search(command)):
        # It was quiet, or a wrapper shortened what git said.
        hashes = _HASH.findall(text) if len(text) < _SUBJECT_CHARACTERS else []
        commits = [] if "nothing to commit" in text else [(hashes[-1] if hashes else "", message[1])]
    for hash_, subject in commits:
        log.milestone(Milestone.COMMIT, hash_, _subject(subject), position)
    for address in _PULL_REQUEST.findall(text)[-1:] if opens else ():
        title = _TITLE.search(command)
        log.milestone(Milestone.PULL_REQUEST, address, title and _subject(title[2]), position)


def note_pull_request(log: EventLog, position: int, output: Content) -> None:
    """Note the pull request that a tool other than the shell has opened."""
    text = output.head(_CHARACTERS)[0]
    if address := _PULL_REQUEST.search(text):
        title = _TITLE_IN_REPLY.search(text)
        log.milestone(Milestone.PULL_REQUEST, address[0], title and _subject(title[1]), position)


def _subject(text: str) -> str:
    return text.strip()[:_SUBJECT_CHARACTERS].replace("\0", "")
