"""What the exporters of a host's settings share."""

import re

from vbench.api import Boot, Resource, Value

Change = Value | Resource | Boot
# Kernel arguments end up unescaped in a shell file that runs as root when GRUB's configuration
# is made, and tuned takes a leading + or - for an instruction to add or remove.
KERNEL_ARGUMENT = re.compile(r"\w[\w.,:;=/+@%^!-]*", re.ASCII)
