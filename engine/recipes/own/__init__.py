"""Backlore's own recipes, beside the seven of Threadshare Insights."""

from ..base import Recipe

OWN: tuple[Recipe, ...] = ()
