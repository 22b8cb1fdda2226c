"""This package finds the logs of DeepSeek Harness. A session's folder may hold several generations of its log."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import zstandard

from ....schemas.disk import FileInfo
from ....schemas.patterns import regex
from ....schemas.sources import Source, Version
from ..base import TRANSIENT, Home, Provider, Search, Settings
from ..setup import Block, Folder, Installation, Launch, json_text, skill_folder

_LOG = regex(r"session(?:\.v(?P<generation>[0-9]{1,6}))?\.jsonl(?:\.zstd)?")
_ID = regex(r"[\w.:-]{1,200}")
_PACKAGE, _PLUGIN = "backlore-dsh", Path(__file__).with_name("plugin")
# A YAML file takes one more item at its end if it is an empty list, or a list with its hyphens in the first column.
_EMPTY_LIST = regex(r"(?:[ \t]*(?:#.*)?\n|---\n)*+(?:\[\]\s*|#.*)?")
_FIRST_ITEM = regex(r"(?:[ \t]*(?:#.*)?\n|---\n)*+-\s")
_DOCUMENT_END = regex(r"^\.\.\.", re.MULTILINE)


class Dsh(Provider):
    resume = ("dsh", "--profile", "tui", "--resume")
    folder_variables = ("DSH_HOME",)
    resume_note = "This needs DSH's terminal profile. Without it, open the session in `dsh web`."
    is_read_over_ssh = True

    def roots(self, home: Home) -> list[str]:
        return [home.environment.get("DSH_HOME") or f"{home.folder}/.dsh"]

    def discover(self, search: Search) -> Iterator[Source]:
        for root in search.roots:
            # By their folders.
            sessions: dict[str, str] = {}
            others: list[FileInfo] = []
            for info in search.disk.walk(f"{root}/sessions"):
                *_, folder, name = info.path.split("/")
                if info.size and (log := _LOG.fullmatch(name)):
                    session = search.known_session(info) or search.header(info).get("id")
                    session = session if type(session) is str and _ID.fullmatch(session) else folder
                    # A later generation repeats all of the one before.
                    yield search.file(info, session, "log", rank=int(log["generation"] or 0))
                    sessions[info.path.rpartition("/")[0]] = session
                elif info.size and not name.endswith(TRANSIENT):
                    others.append(info)
            for info in others:
                if folder := next((str(up) for up in PurePosixPath(info.path).parents if str(up) in sessions), None):
                    yield search.file(info, sessions[folder], info.path[len(folder) + 1 :], "extra")

    def settings(self, home: Home) -> Settings:
        root = self.roots(home)[0]
        # Backlore keeps its board in this folder, so the folder alone is no sign of DSH.
        is_used = any(os.path.isdir(f"{root}/{name}") for name in ("profiles", "sessions", "node_modules"))
        return Settings(root if is_used else f"{root}/profiles", f"{root}/cordis.patch.yml", "", "~/.agents/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        lines = ["- insert:", *_server_entry(command, variables)]
        return ["# Add to cordis.patch.yml in $DSH_HOME, or else in ~/.dsh:", *(f"#   {line}" for line in lines)]

    def installation(self, home: Home, launch: Launch) -> Installation:
        """Add the server and the panel's plugin to the patch file that DSH lays over every profile."""
        root, file = self.roots(home)[0], self.settings(home).file
        # Every profile finds a package here by its name, and no package manager prunes this folder.
        plugin = Folder(f"{root}/node_modules/{_PACKAGE}", _plugin_files(launch.version))
        folders = [plugin, skill_folder(f"{root}/skills", launch)]
        if not _takes_an_item(Path(file)):
            note = f"The server and the panel are left out: write {file} as a list of `- ` items, and run this again."
            return Installation(folders, note)
        entries = [
            *_server_entry([launch.program, "mcp"], launch.variables),
            *_entry("backlore-panel", _PACKAGE, command=_yaml(launch.program), env=_yaml(launch.variables)),
        ]
        return Installation([*folders, Block(file, "\n".join(["- insert:", *entries, ""]))])

    def packed(self, content: Iterator[bytes], version: Version) -> Iterator[bytes]:
        """Compress a log as DSH does: the header in a frame of its own, and then frames of whole lines."""
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        frame, in_header, in_line = compressor.compressobj(), True, False
        for rest in content:
            while end := (rest.find(b"\n") if in_header else rest.rfind(b"\n")) + 1:
                yield frame.compress(rest[:end]) + frame.flush()
                frame, in_header, rest = compressor.compressobj(), False, rest[end:]
            in_line = bool(rest)
            yield frame.compress(rest)
        if in_line:
            # A frame that a crash tore stays open, since that is how DSH knows to cut off its half line.
            yield frame.flush(
                zstandard.COMPRESSOBJ_FLUSH_FINISH if version.resume_at else zstandard.COMPRESSOBJ_FLUSH_BLOCK
            )


def _plugin_files(version: str) -> dict[str, str]:
    manifest = {
        "name": _PACKAGE,
        "version": version,
        "description": "Backlore's page as a panel.",
        "private": True,
        "type": "module",
        "exports": {".": "./index.js", "./client": "./client.js", "./package.json": "./package.json"},
        "dsh": {"client": {"platform": "web"}},
    }
    scripts = {name: (_PLUGIN / name).read_text("utf-8") for name in ("index.js", "client.js")}
    return {"package.json": json_text(manifest), **scripts}


def _server_entry(command: list[str], variables: dict[str, str]) -> list[str]:
    program, *arguments = command
    config = {"command": _yaml(program), "args": f"[{', '.join(arguments)}]", "env": _yaml(variables)}
    return _entry("backlore-mcp", "@deepseek-ai/dsh-mcp-client", serverName="backlore", transport="stdio", **config)


def _entry(name: str, module: str, **config: str) -> list[str]:
    """Return the lines that make DSH load a plugin. The values of `config` are YAML already."""
    head = [f"    - id: {name}", f"      name: {_yaml(module)}", "      config:"]
    return head + [f"        {key}: {value}" for key, value in config.items()]


def _yaml(value: str | dict[str, str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _takes_an_item(file: Path) -> bool:
    """Tell whether the file stays valid with an item added. DSH does not start if it cannot read it."""
    try:
        text = file.read_text("utf-8-sig", "replace")
    except OSError:
        # It is missing, or whoever writes it reports why it cannot be read.
        return True
    return bool(_EMPTY_LIST.fullmatch(text) or (_FIRST_ITEM.match(text) and not _DOCUMENT_END.search(text)))


PROVIDER = Dsh()
