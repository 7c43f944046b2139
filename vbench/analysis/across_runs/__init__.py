"""Comparisons and histories of several runs, and their gates."""
