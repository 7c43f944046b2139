"""Applications that run as a server with data, and are measured from their clients."""
