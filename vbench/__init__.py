"""vbench: does this tuning help, on my hardware, by how much, and at what cost?"""

__version__ = "0.1.0"
