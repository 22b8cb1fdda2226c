"""This package holds the MCP servers, which speak on standard input and output."""
