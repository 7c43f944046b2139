"""What the engine tells whoever is watching."""

from vbench.model.results.run import WindowRecord


class Listener:
    def say(self, text: str) -> None:
        """Something worth a line of its own."""

    def doing(self, text: str) -> None:
        """What is happening now. A display must stay still until the next event."""

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        """How many windows are recorded, and roughly how long the others will take."""

    def recorded(self, record: WindowRecord) -> None:
        """A window is safely on disk."""
