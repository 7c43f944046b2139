"""From samples to answers. Nothing here reads or writes a file."""
