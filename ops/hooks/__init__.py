"""Hooks help an agent without being asked. They are right or silent, and never hold it up or break it."""
