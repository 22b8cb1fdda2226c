"""This package holds every way in: the command line, MCP and the web server."""
