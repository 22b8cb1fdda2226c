"""The web server: the hub's routes and the page, on loopback."""
