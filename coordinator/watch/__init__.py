"""This package keeps the store current by deciding when the next sync is due."""
