"""The archive of source bytes, and the index derived from it."""
