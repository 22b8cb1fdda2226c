"""These modules parse a search's text, and find the events that match it."""
