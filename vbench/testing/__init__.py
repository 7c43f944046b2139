"""For plugins' own tests: a recorded host, plans made for it, and each kind's contract."""

from vbench.testing.contracts import check_plugin
from vbench.testing.host import RecordedHost
from vbench.testing.planning import plan_trial

__all__ = ["RecordedHost", "check_plugin", "plan_trial"]
