"""All that a plugin's agent module may import of vbench.

An agent module runs on a host or in a guest, with only the standard library of Python 3.6. It is
stored beside the journal, and a later vbench may run it, so these names keep working.
"""

from typing import Optional, Sequence

from vbench.agent.errors import AgentError
from vbench.agent.knobs.kind import Kind, Target
from vbench.agent.message import Message
from vbench.agent.system import processes
from vbench.agent.system.files import read_text
from vbench.agent.system.netlink import ask_netlink, netlink_attributes
from vbench.agent.system.selinux import sockets_for_the_kernel

__all__ = [
    "AgentError",
    "Kind",
    "Message",
    "Target",
    "ask_netlink",
    "netlink_attributes",
    "read_text",
    "run",
    "sockets_for_the_kernel",
]


def run(
    *argv: str,
    stdin: Optional[str] = None,
    accept: Sequence[int] = (0,),
    timeout: float = processes.TIMEOUT,
) -> str:
    """Runs a program and returns what it printed. Any other status raises AgentError."""
    return processes.check(argv, stdin, accept, timeout)
