"""Built-in tunings."""
