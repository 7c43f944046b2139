"""The search for the best combination of changes: `vbench tune`."""
