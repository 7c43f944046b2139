"""Runs a plan: trials, their windows, and the record of both."""
