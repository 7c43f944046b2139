"""What runs on a server that has booted the live image: its data, its job and its consoles."""
