"""The machines of a run: connections to their agents, their files, and their settings."""
