"""A trial's hosts and guests."""
