"""The run directory: writing it, and reading it back."""
