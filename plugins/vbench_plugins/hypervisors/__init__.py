"""Built-in hypervisors."""
