"""This module defines the requests of Backlore's own recipes. Their items are in `recall.py` and `costs.py`."""

from typing import Annotated

from msgspec import Meta, field

from .costs import CostGroupings
from .recall import FailureGrouping, TouchAction
from .recipes import RecipeFilters, RecipeRequest


class FailureFilters(RecipeFilters):
    by: FailureGrouping | None = None


class FailureRequest(RecipeRequest):
    filters: FailureFilters = field(default_factory=FailureFilters)  # pyright: ignore[reportIncompatibleVariableOverride]


class FileFilters(RecipeFilters):
    path: Annotated[str, Meta(min_length=1, max_length=4096)] | None = None
    actions: list[TouchAction] = field(default_factory=list)


class FileRequest(RecipeRequest):
    filters: FileFilters = field(default_factory=FileFilters)  # pyright: ignore[reportIncompatibleVariableOverride]


class CostFilters(RecipeFilters):
    by: CostGroupings | None = None


class CostRequest(RecipeRequest):
    filters: CostFilters = field(default_factory=CostFilters)  # pyright: ignore[reportIncompatibleVariableOverride]
