"""The shared vocabulary: facts, sources, requests, responses, config and errors."""
