"""A run for publishing, with only what is known to be harmless.

A field that has no rule here keeps only numbers, the results' names and words of vbench's own
source. `vbench pack` redacts in the same way, but for the fields in `AS_WRITTEN`, which it searches
for secrets.
"""

from vbench.analysis.redaction.runs import Redactor

__all__ = ["Redactor"]
