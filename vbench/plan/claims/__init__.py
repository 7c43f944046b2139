"""What can be said of a scenario's claims before it runs."""
