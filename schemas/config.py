"""config.toml. Every key is optional."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from .errors import ConfigError
from .places import Places, replacing


class Exclusions(Struct, forbid_unknown_fields=True):
    providers: list[str] = []
    projects: list[str] = []
    sessions: list[str] = []


class Config(Struct, forbid_unknown_fields=True):
    roots: dict[str, list[str]] = {}
    exclude: Exclusions = msgspec.field(default_factory=Exclusions)
    workers: Annotated[int, Meta(ge=1, le=64)] | None = None
    memory_mib: Annotated[int, Meta(ge=96)] = 128
    max_session_bytes: Annotated[int, Meta(ge=1)] = 32 << 30


def load_config(places: Places) -> Config:
    text = _read(places)
    return _parse(text) if text else Config()


@contextmanager
def editing_config(places: Places) -> Iterator[Any]:
    """The config as a document to change. It is saved with the user's comments and layout."""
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
