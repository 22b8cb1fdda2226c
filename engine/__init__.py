"""Keeps facts and answers questions. All SQL lives here."""
