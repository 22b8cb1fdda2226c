"""This module defers the compiling of a module's patterns, since a command uses few of those that it imports."""

import re
from typing import Any, AnyStr, cast


class _Deferred:
    def __init__(self, pattern: Any, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(self.pattern, self._flags), name))
        return found


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Return what has a compiled pattern's methods, and compiles it when the first of them is called for."""
    return cast(Any, _Deferred(pattern, flags))
