"""These modules keep the archive of source bytes, and the index that is derived from it."""
