"""The agent's handlers, by which the controller names its calls: `calls.files.read`."""

from vbench.agent.calls import boot as boot
from vbench.agent.calls import devices as devices
from vbench.agent.calls import files as files
from vbench.agent.calls import guest as guest
from vbench.agent.calls import machine as machine
from vbench.agent.calls import nics as nics
from vbench.agent.calls import profile as profile
from vbench.agent.calls import reach as reach
from vbench.agent.calls import relay as relay
from vbench.agent.calls import reservation as reservation
from vbench.agent.calls import settings as settings
from vbench.agent.calls import shell as shell
from vbench.agent.calls import window as window
