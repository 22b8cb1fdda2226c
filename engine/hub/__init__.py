"""The agent context hub's views of the store, and its board."""
