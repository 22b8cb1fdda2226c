"""This package finds Cursor's chats: in the editor's database, and in the transcripts of the editor and the CLI."""

from collections.abc import Generator, Iterator

from ....schemas.disk import Disk
from ....schemas.sources import LOCAL, Source
from .. import editors
from ..base import Home, Provider, Search, Settings
from ..setup import Installation, Launch, in_settings, steps_by_hand


class Cursor(Provider):
    resume = ("cursor-agent", "--resume")
    resume_note = "A chat that began in the editor is opened from the editor's history."
    folder_variables = ("CURSOR_DATA_DIR", *editors.FOLDER_VARIABLES)
    is_read_over_ssh = True
    log_folder = "projects(?=/[^/]+/agent-transcripts/)"
    keeps_cut_history = False

    def roots(self, home: Home) -> list[str]:
        """Return the folder of the transcripts, and then the editor's."""
        own = home.environment.get("CURSOR_DATA_DIR") or f"{home.folder}/.cursor"
        return [own, *editors.user_folders(home, "Cursor")]

    def discover(self, search: Search) -> Iterator[Source]:
        projects = [project for root in search.roots for project in search.children(f"{root}/projects")]
        # SQLite cannot read a database on a host.
        paths = [f"{root}/globalStorage/state.vscdb" for root in search.roots if search.disk.host == LOCAL]
        databases = [info for info in map(search.disk.info, paths) if info and info.size]
        if projects or databases:
            from .discovery import sources_in

            yield from sources_in(search, projects, databases)

    def extract(self, source: Source, disk: Disk) -> Generator[bytes]:
        from .database import RANK, log_of

        return log_of(source) if source.rank == RANK else super().extract(source, disk)

    def can_resume(self, log: str) -> bool:
        return log.endswith(".jsonl")

    def settings(self, home: Home) -> Settings:
        folder = f"{home.folder}/.cursor"
        return Settings(folder, f"{folder}/mcp.json", "mcpServers", "~/.cursor/skills")

    def registration(self, command: list[str], variables: dict[str, str]) -> list[str]:
        return steps_by_hand("~/.cursor/mcp.json", "mcpServers", command, variables)

    def installation(self, home: Home, launch: Launch) -> Installation:
        return in_settings(self.settings(home), launch, {})


PROVIDER = Cursor()
