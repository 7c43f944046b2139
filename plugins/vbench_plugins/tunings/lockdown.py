"""Knobs in debugfs, which may not be mounted, and which the kernel's lockdown closes to root."""

from vbench.api import HostFacts, Knob, Unavailable

DEBUGFS = "/sys/kernel/debug/"
LOCKDOWN = Knob.file("/sys/kernel/security/lockdown")
# In a mount namespace of its own, so that debugfs need not be mounted, and stays as it is.
FIND = """debug="-t debugfs none /sys/kernel/debug"
mount $debug 2>/dev/null || busybox mount $debug 2>/dev/null
for file; do if [ -e "$file" ]; then ACTION; exit; fi; done
echo "this kernel has none of $*" >&2; exit 1"""


def first_of(*files: str) -> Knob:
    """The first of these files that the kernel has."""
    read, write = (
        ["unshare", "--mount", "sh", "-c", FIND.replace("ACTION", action), word, *files]
        for action, word in (('cat "$file"', "sh"), ('echo "$0" >"$file"', "{}"))
    )
    return Knob.command(read, write=write, files=list(files))


def refuse_if_locked_down(name: str, host: str, knob: Knob, facts: HostFacts) -> None:
    """For a knob that may lie in debugfs. The kernel itself only says that it isn't permitted."""
    if not facts.probe(knob, None).error:
        return
    mode = facts.probe(LOCKDOWN, None).value
    if mode in ("integrity", "confidentiality"):
        raise Unavailable(
            f"{name} is in debugfs, which the kernel's lockdown ({mode}) closes on {host}",
            "Turn Secure Boot off, or go without it: --set run.unavailable=skip.",
        )
