"""Scenario and site files: from text to models, with errors that name a line."""
