"""This module reads one line of an inbox file, as people and their scripts write it. Every key is optional."""

import re
import reprlib
from typing import Any

from ....schemas.times import written_time
from ..base import Record

DEFAULT_AGENT = "inbox"
_ROLES = ("user", "assistant", "tool", "note")
_NAME_CHARACTERS = 200
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def _fold(key: str) -> str:
    return key.strip().lower().replace("_", "")


def folded(record: Record) -> Record:
    """Return the record with its keys in lower case and without underscores, so that `SessionID` and `session_id` are
    `sessionid`.
    """
    return {_fold(key): value for key, value in record.items()}


def name_of(value: Any) -> str | None:
    """Return an agent's or a session's name. A number names the same as its digits."""
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) not in (str, int, float):
        return None
    return _CONTROL.sub("\ufffd", str(value).strip()[:_NAME_CHARACTERS]) or None


class Line:
    def __init__(self, record: Record) -> None:
        self._record, self.fields = record, folded(record)
        # By key: what is wrong with its value, and what is done instead.
        self.warnings: dict[str, str] = {}
        self.agent = self._name("agent")
        self.session = self._name("session") or self._name("sessionid")
        self.role = self._role()
        self.at = self._time()
        if type(text := self.fields.get("text")) is str and "\ufffd" in text:
            self.warnings["text"] = "some characters are lost. Save the file as UTF-8"

    @property
    def text_key(self) -> str:
        return next((key for key in reversed(self._record) if _fold(key) == "text"), "text")

    def _given(self, key: str) -> Any:
        value = self.fields.get(key)
        return (value.strip() or None) if type(value) is str else value

    def _warn(self, key: str, problem: str) -> None:
        self.warnings[key] = f"{key} {reprlib.repr(self.fields[key])} {problem}"

    def _name(self, key: str) -> str | None:
        value = self._given(key)
        if (name := name_of(value)) is None and value is not None:
            self._warn(key, "is neither text nor a number, so the default is used")
        return name

    def _role(self) -> str:
        given = self._given("role") or "note"
        role = given.lower() if type(given) is str else ""
        if role not in _ROLES:
            self._warn("role", f"is read as note. Write one of {', '.join(_ROLES)}")
        return role if role in _ROLES else "note"

    def _time(self) -> int | None:
        try:
            return None if (value := self._given("ts")) is None else written_time(value)
        except ValueError as error:
            self._warn("ts", f"{error}, so the file's time is used. Write it like 2026-10-30T16:52:49+08:00")
            return None
