"""What a run says, in words: its answer, what to do next, and what to beware of."""
