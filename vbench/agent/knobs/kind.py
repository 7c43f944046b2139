"""What a kind of knob provides."""

from typing import List, Optional, Tuple

from vbench.agent.message import Message

Target = Tuple[str, Message, Optional[str]]
"""A label for the user, the concrete target for the journal, and the value wanted there."""


class Kind:
    """A kind of knob: how to find, read and write a value. All values are text."""

    # False where the target ends with vbench's own guest, so that there is nothing to put back.
    outlives_trial = True

    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        """Each place that the knob stands for. By default there is one, the knob itself.

        A target is stored in the journal, so it must be plain JSON, and have a `kind`.
        """
        return [(knob["kind"], knob, value)]

    def read(self, target: Message) -> str:
        """The value now. Raises FileNotFoundError if the target has gone for good."""
        raise NotImplementedError

    def write(self, target: Message, value: str) -> None:
        """Sets the value. It must accept whatever `read` has returned."""
        raise NotImplementedError

    def is_back(self, target: Message, value: str) -> bool:
        """Whether an undo has nothing left to do. For a `write` of several steps, check each."""
        return self.read(target) == value

    def affected(self, target: Message) -> List[Message]:
        """The target and all else that writing it may change, in the order to put them back."""
        return [target]

    def modules(self, value: str) -> List[str]:
        """The kernel modules that writing this value takes."""
        return []
