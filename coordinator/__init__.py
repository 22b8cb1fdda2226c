"""This package decides what runs, and when."""
