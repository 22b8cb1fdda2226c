"""These modules write a session out as one document, with likely secrets masked."""
