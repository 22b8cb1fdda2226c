"""This package turns what any adapter reports into rows of events, turns and calls."""
