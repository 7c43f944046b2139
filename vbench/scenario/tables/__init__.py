"""The tables of a scenario. Their docstrings are the schema's descriptions."""
