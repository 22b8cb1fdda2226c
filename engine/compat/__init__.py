"""These packages translate the library's answers into the formats of the two tools that Backlore replaces."""
