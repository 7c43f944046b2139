"""A run for publishing, with only what is known to be harmless."""

from vbench.analysis.redaction.runs import Redactor

__all__ = ["Redactor"]
