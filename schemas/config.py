"""This module reads, checks and edits config.toml. Every key is optional."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from .agents import AGENTS, provider_named
from .errors import ConfigError
from .places import Places, replacing

# [user@]name, as given to ssh. It becomes part of a file name, and must not pass for an option or for this machine.
HOST_NAME = r"^(?!(?i:local)\Z)(?:\w[\w.+-]{0,63}@)?[\w:][\w.:+-]{0,127}\Z"
_Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class Exclusions(Struct, forbid_unknown_fields=True):
    providers: list[str] = []
    projects: list[str] = []
    sessions: list[str] = []
    # For a rule of `projects` that means a whole project: its further folders. Agents' worktrees need not be listed.
    with_folders: dict[str, list[str]] | msgspec.UnsetType = msgspec.UNSET
    # For such a rule that means a repository: its name, or an empty text if no log records one.
    with_repository: dict[str, str] | msgspec.UnsetType = msgspec.UNSET

    def by_folder(self) -> "Exclusions":
        """Return the same with a rule for each folder that is listed, as the JSON of `exclude` has it."""
        further = (folder for main in self.projects for folder in (self.with_folders or {}).get(main, ()))
        return Exclusions(self.providers, list(dict.fromkeys([*self.projects, *further])), self.sessions)

    def __post_init__(self) -> None:
        # A misspelt rule must not let in what it was to keep out.
        if unknown := [name for name in self.providers if not provider_named(name)]:
            raise ValueError(f"{unknown[0]!r} is none of {', '.join(AGENTS)}")


class Remote(Struct, forbid_unknown_fields=True):
    """These settings apply to one SSH host. Without `full`, only the start and the end of each long log are read."""

    full: bool = False
    # More folders on the host, by agent.
    roots: dict[str, list[str]] = {}


class Price(Struct, forbid_unknown_fields=True):
    """Prices are in US dollars per million tokens."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None


class ForAgents(Struct, forbid_unknown_fields=True):
    """These settings apply to what the MCP server and the hooks do for an agent."""

    mask_secrets: bool = True
    # A hook may tell of a cure that another project found.
    cures_from_all_projects: bool = False
    # The server and the hooks start a sync when the store is stale.
    sync: bool = True


class Config(Struct, forbid_unknown_fields=True):
    roots: dict[str, list[str]] = {}
    exclude: Exclusions = msgspec.field(default_factory=Exclusions)
    remotes: dict[Annotated[str, Meta(pattern=HOST_NAME)], Remote] = {}
    agents: ForAgents = msgspec.field(default_factory=ForAgents)
    # By model name.
    prices: dict[str, Price] = {}
    workers: Annotated[int, Meta(ge=1, le=64)] | None = None
    memory_mib: Annotated[int, Meta(ge=96)] = 128
    max_session_bytes: Annotated[int, Meta(ge=1)] = 32 << 30


def load_config(places: Places) -> Config:
    text = _read(places)
    return _parse(text) if text else Config()


@contextmanager
def editing_config(places: Places) -> Iterator[Any]:
    """Yield the config as a document to change. It is saved with the user's comments and layout."""
    import tomlkit

    text = _read(places)
    _parse(text)
    document = tomlkit.parse(text)
    yield document
    text = tomlkit.dumps(document)
    _parse(text)
    with replacing(places.config.resolve()) as file:
        file.write(text.encode())


def _read(places: Places) -> str:
    try:
        return places.config.read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise ConfigError("config.toml is not UTF-8 text.", "Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"config.toml cannot be read: {error.strerror}.") from None


def _parse(text: str) -> Config:
    try:
        return msgspec.toml.decode(text, type=Config)
    except msgspec.DecodeError as error:
        raise ConfigError(f"config.toml: {error}") from None
