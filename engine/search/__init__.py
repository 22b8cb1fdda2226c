"""The text index: its terms, and search."""
