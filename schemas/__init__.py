"""This package defines the shared types: facts, sources, requests, responses, config and errors."""
