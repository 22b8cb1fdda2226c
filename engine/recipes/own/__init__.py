"""Backlore's own recipes, beside the seven of Threadshare Insights."""

from .cost import COST
from .file_history import FILE_HISTORY
from .fix import FIX_RECALL
from .recurring import RECURRING_FAILURES

OWN = (FIX_RECALL, RECURRING_FAILURES, FILE_HISTORY, COST)
