"""Paths from logs. They may belong to another machine or system, so nothing here touches a disk."""

import posixpath
import re
import unicodedata

_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def normalize(path: str) -> str:
    path = unicodedata.normalize("NFC", path)
    if not _WINDOWS.match(path):
        return posixpath.normpath("/" + path.lstrip("/") if path.startswith("//") else path)
    path = path.replace("\\", "/")
    return (
        posixpath.normpath(path) if path.startswith("//") else path[:2] + posixpath.normpath("/" + path[3:].lstrip("/"))
    )


def is_absolute(normalized: str) -> bool:
    return normalized.startswith("/") or normalized[1:3] == ":/"


def relative_to(normalized: str, root: str | None) -> str | None:
    """The path as seen from a project's root; None if it lies elsewhere."""
    if not is_absolute(normalized):
        return normalized
    if normalized == root:
        return "."
    if root and normalized.startswith(below := root.rstrip("/") + "/"):
        return normalized[len(below) :]
    return None


def last_segment(path: str) -> str:
    return normalize(path).rstrip("/").rpartition("/")[2] or path
