"""The studies: each chooses the next trials of a run, and draws its conclusion."""
