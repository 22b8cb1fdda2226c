"""The engine keeps facts and answers questions. All SQL lives here."""
