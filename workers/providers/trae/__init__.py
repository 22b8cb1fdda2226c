"""This package finds Trae's memory summaries. The conversations themselves are encrypted."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ....schemas.disk import FileInfo
from ....schemas.patterns import regex
from ....schemas.sources import Source
from .. import editors
from ..base import Home, Provider, Search

_FILE = regex(r"/(?P<project>[^/]+)/(?P<day>\d{8})/(?:session_memory_(?P<session>[^/]+)\.jsonl|topics\.md)")
_TOPIC = regex(r"\[session_id: *([\w-]{1,200}) *\| *topic_summary_time: *([^\]\n]{0,40})\]")
_PROJECT_SUFFIX = regex(r"--p\d+-[0-9a-f]+$")
_EDITORS = ("Trae CN", "Trae", "TRAE SOLO CN")


class Trae(Provider):
    log_folder = "memory(?=/projects/)"

    def roots(self, home: Home) -> list[str]:
        return [f"{home.folder}/.trae-cn", f"{home.folder}/.trae"]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            projects: dict[str, str] = {}
            yield from _summaries(search, f"{root}/memory/projects", projects)
            workspaces = _Workspaces(search, posixpath.dirname(root)) if projects else None
            for session, project in projects.items():
                if workspaces and (found := workspaces.named(project)):
                    yield search.extract(found[1], session, "folder", found[0].encode(), "attachment")


def _summaries(search: Search, folder: str, projects: dict[str, str]) -> Iterator[Source]:
    """Yield the summaries, and note each session's project folder in `projects`."""
    first_topics: dict[str, str] = {}
    for info in search.disk.walk(folder):
        if not (file := _FILE.fullmatch(info.path, len(folder))):
            continue
        if session := file["session"]:
            projects[session] = file["project"]
            yield search.file(info, session, f"log {file['day']}")
            continue
        for session, lines in _topics(search.text(info.path)).items():
            projects[session] = file["project"]
            first_topics[session] = min(info.path, first_topics.get(session, info.path))
            yield search.extract(info, session, f"topics {file['day']}", lines, "side-log")
    for session, path in first_topics.items():
        # A topic alone makes a session, whose log is then empty.
        yield search.extract(FileInfo(path, 0, 0, ""), session, "log", b"")


def _topics(text: str) -> dict[str, bytes]:
    """Return each session's entries, as JSON lines."""
    lines: defaultdict[str, bytes] = defaultdict(bytes)
    parts = _TOPIC.split(text)
    for session, time, topic in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        entry = {"session_id": session, "topic_summary_time": time.strip(), "topic": topic.strip()}
        lines[session] += msgspec.json.encode(entry) + b"\n"
    return lines


class _Workspaces:
    """This lists the folders that Trae has opened.

    A project's name cannot be decoded, so each folder is encoded to match it.
    """

    def __init__(self, search: Search, home: str) -> None:
        self._exact: defaultdict[str, dict[str, FileInfo]] = defaultdict(dict)
        self._loose: defaultdict[str, dict[str, FileInfo]] = defaultdict(dict)
        for user_folder in editors.user_folders(Home(home, {}, search.disk.names), *_EDITORS):
            for info in editors.workspace_files(search, user_folder):
                if folder := editors.workspace_folder(search.text(info.path)):
                    name = re.sub(r"[/\\._]", "-", re.sub(r"^([A-Z]):", lambda drive: f"/{drive[1].lower()}", folder))
                    self._exact[name].setdefault(folder, info)
                    self._loose[_loosened(name)].setdefault(folder, info)

    def named(self, project: str) -> tuple[str, FileInfo] | None:
        """Return the one folder that has this name, and the file that says so."""
        name = _PROJECT_SUFFIX.sub("", project)
        folders = self._exact.get(name) or self._loose.get(_loosened(name), {})
        return next(iter(folders.items())) if len(folders) == 1 else None


def _loosened(name: str) -> str:
    """Reduce a name to ASCII letters and digits, since it is not known what Trae makes of other characters."""
    return re.sub(r"[^a-z0-9]", "-", name.lower())


PROVIDER = Trae()
