"""Turns sources into committed facts."""
