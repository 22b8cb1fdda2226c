"""This module normalizes and compares paths from logs.

They may belong to another machine or system, so nothing here touches a disk.
"""

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from .patterns import regex

_WINDOWS = regex(r"[A-Za-z]:[\\/]|\\\\")
# Agents put their worktrees here, inside the main folder.
WORKTREE = regex(r"(.*?)/(?:\.[\w-]+/worktrees|\.worktrees)/[^/]+")
_DEVICE_PREFIX = regex(r"[\\/]{2}\?[\\/](?:(UNC[\\/])|(?=[A-Za-z]:))")


@lru_cache(1024)
def normalize(path: str) -> str:
    """Return the one spelling of a path. Windows has several for one folder."""
    if device := _DEVICE_PREFIX.match(path):
        path = ("\\\\" if device[1] else "") + path[device.end() :]
    path = tidy(path)
    return path[0].upper() + path[1:] if path[1:3] == ":/" else path


def tidy(path: str) -> str:
    """Resolve dots and turn Windows separators into slashes, but leave the drive as it is spelt."""
    path = unicodedata.normalize("NFC", path)
    if not _WINDOWS.match(path):
        return posixpath.normpath("/" + path.lstrip("/") if path.startswith("//") else path)
    path = path.replace("\\", "/")
    if path.startswith("//"):
        return posixpath.normpath(path)
    return path[:2] + posixpath.normpath("/" + path[3:].lstrip("/"))


def is_absolute(normalized: str) -> bool:
    return normalized.startswith("/") or normalized[1:3] == ":/"


def relative_to(normalized: str, root: str | None) -> str | None:
    """Return the path as seen from a project's root; None if it lies elsewhere."""
    if not is_absolute(normalized):
        return normalized
    if normalized == root:
        return "."
    if root and normalized.startswith(below := root.rstrip("/") + "/"):
        return normalized[len(below) :]
    return None


def located(normalized: str, cwd: str | None) -> str:
    """Return the full form of a path that was given in the folder `cwd`."""
    return normalized if not cwd or is_absolute(normalized) else normalize(f"{cwd}/{normalized}")


def last_segment(path: str) -> str:
    return normalize(path).rstrip("/").rpartition("/")[2] or path


def telling_end(path: str, others: Iterable[str]) -> str:
    """Return the fewest last parts of a path that tell it from the others."""
    parts, rivals = path.split("/"), [other.split("/") for other in others if other != path]
    ends = (parts[-n:] for n in range(1, len(parts)) if all(rival[-n:] != parts[-n:] for rival in rivals))
    return "/".join(next(ends, parts)) or path


def repository_name(address: str, folder: str) -> str:
    """Return one name for a repository's HTTPS and SSH addresses, without any password. `folder` is a clone of it."""
    address = normalize(f"{folder}/{address}") if address.startswith(".") else address
    name = re.sub(r"^(?:[a-z+]+://)?(?:[^/@]*@)?", "", address.strip().lower()).rstrip("/").removesuffix(".git")
    return re.sub(r":(?:\d+/|/)?", "/", name, count=1)
