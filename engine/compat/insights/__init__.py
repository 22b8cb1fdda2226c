"""Evidence: the exact bytes behind an event, a turn, a session or an attempt chain, in pages."""
