"""This package serves the hub's routes and the page, on loopback."""
