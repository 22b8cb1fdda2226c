"""This module knows what the editors that descend from one code base share: their folders, and how they name files."""

from collections.abc import Iterator
from typing import Any

from ...schemas.disk import FileInfo
from .base import APP_DATA_FOLDERS, Home, Search, as_dict, parsed_dict, path_of_url

# `user_folders` reads these.
FOLDER_VARIABLES = ("XDG_CONFIG_HOME", "APPDATA")


def user_folders(home: Home, *editors: str) -> list[str]:
    """Return the folders in which these editors may keep a user's settings and state, on any system."""
    named = filter(None, map(home.environment.get, FOLDER_VARIABLES))
    places = dict.fromkeys([*named, *(f"{home.folder}/{place}" for place in APP_DATA_FOLDERS)])
    return [f"{place}/{editor}/User" for editor in editors for place in places]


def storages(search: Search, user_folder: str) -> list[str]:
    """Return the folders in which an editor keeps the state of each workspace that it has opened."""
    return search.children(f"{user_folder}/workspaceStorage")


def workspace_files(search: Search, user_folder: str) -> Iterator[FileInfo]:
    """Yield the files that say what each of those workspaces is."""
    return filter(None, (search.disk.info(f"{storage}/workspace.json") for storage in storages(search, user_folder)))


def workspace_folder(text: str | None) -> str | None:
    """Return the folder that a workspace.json names. A workspace of several folders has none."""
    return path_of_uri(parsed_dict((text or "").encode()).get("folder"))


def path_of_uri(uri: Any) -> str | None:
    """Return the path of a URI, which is a text or an object. That of a remote is the path on the remote."""
    if type(uri) is str:
        scheme, _, rest = uri.rstrip("/").partition("://")
        if scheme == "file":
            return path_of_url(rest or "/")
        return path_of_url("/" + rest.partition("/")[2]) if scheme == "vscode-remote" else None
    uri = as_dict(uri)
    # On Windows, the `fsPath` of a remote's file has the wrong separators.
    path = (uri.get("scheme", "file") == "file" and uri.get("fsPath")) or uri.get("path")
    if type(path) is not str or not path:
        return None
    return path[1:] if path[0] == "/" and path[2:3] == ":" else path
