"""These modules find what earlier work can tell about the work at hand."""
