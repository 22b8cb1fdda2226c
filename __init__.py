"""Backlore keeps all that your coding agents did. `Library` answers questions about it; see docs/python.md."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .engine.library import Library, Project, Results, Session
    from .engine.model.attempts import Attempt
    from .engine.model.cures import Cure
    from .engine.model.transcript import Item
    from .engine.recall.fix import Case
    from .engine.search.hits import Hit
    from .schemas.errors import BackloreError, NotFound

__all__ = [
    "Attempt",
    "BackloreError",
    "Case",
    "Cure",
    "Hit",
    "Item",
    "Library",
    "NotFound",
    "Project",
    "Results",
    "Session",
]
_MODULES = {
    "Attempt": "engine.model.attempts",
    "Item": "engine.model.transcript",
    "Case": "engine.recall.fix",
    "Cure": "engine.model.cures",
    "Hit": "engine.search.hits",
    **dict.fromkeys(["BackloreError", "NotFound"], "schemas.errors"),
}


def __getattr__(name: str) -> object:
    """Imports a name when it is asked for, since every command passes through this module."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'backlore' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'engine.library')}"), name)
