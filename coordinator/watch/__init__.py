"""Keeps the store current: decides when the next sync is due."""
