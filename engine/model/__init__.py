"""The model says what things are: projects, filters, sessions, files, attempts, episodes and transcripts."""
