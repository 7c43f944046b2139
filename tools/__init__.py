"""For working on vbench itself."""
