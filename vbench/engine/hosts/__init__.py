"""Gets the hosts ready for a run, and keeps them so."""
