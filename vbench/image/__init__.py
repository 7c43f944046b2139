"""Images: what goes into one, how mkosi builds it, and the cache that keeps it."""
