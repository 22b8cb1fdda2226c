"""Typed queries over the seven resources."""
