"""`vbench tune`: a course that chooses what to try from what it has measured."""
