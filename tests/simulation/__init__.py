"""Seeded simulations of the statistics. `python -m tests.simulation` prints the tables in the docs."""
