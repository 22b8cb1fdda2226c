"""This package turns sources into committed facts."""
