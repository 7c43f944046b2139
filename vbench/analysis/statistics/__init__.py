"""Levels, changes and their intervals."""
