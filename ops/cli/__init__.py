"""This package is the command line. Its commands import what is heavy when they run, so that starting stays quick."""
