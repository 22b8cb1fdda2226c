"""Recipes are named, versioned questions. They answer with counts, samples and evidence, never with prose."""
