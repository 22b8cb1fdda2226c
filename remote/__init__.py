"""Reads files on SSH hosts."""
