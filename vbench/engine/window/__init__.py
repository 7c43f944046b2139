"""One window: its tools, actions and monitors, and what may spoil it."""
