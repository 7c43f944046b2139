"""Keeps a resumed run the experiment that it began as."""
