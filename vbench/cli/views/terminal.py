"""Plain output: data on stdout, and all else on stderr."""

import contextlib
import sys
from collections.abc import Iterable, Sequence

from vbench.model.errors import InputError, VbenchError
from vbench.model.printable import printable

MAX_PROBLEMS = 12


def say(text: str) -> None:
    # A terminal that has gone must not keep a run from restoring its hosts.
    with contextlib.suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def show(texts: Iterable[str]) -> None:
    """Prints what the reports have for the terminal. Most have nothing."""
    print("\n\n".join(filter(None, texts)), flush=True)


def complain(error: BaseException) -> None:
    if not isinstance(error, VbenchError):
        if isinstance(error, OSError) and error.strerror:
            say(f"error: {error.strerror}" + (f": {error.filename}" if error.filename else ""))
        else:
            say(f"error: {error}")
        return
    problems = error.problems() if isinstance(error, InputError) else [error]
    for problem in problems[:MAX_PROBLEMS]:
        say(f"error: {problem.message}" + (f"\n  {problem.hint}" if problem.hint else ""))
    if len(problems) > MAX_PROBLEMS:
        say(f"and {len(problems) - MAX_PROBLEMS} more")


def listed(lines: Sequence[str]) -> str:
    """The first few, each on a new line."""
    shown = list(lines[:MAX_PROBLEMS])
    if len(lines) > len(shown):
        shown.append(f"and {len(lines) - len(shown)} more")
    return "".join(f"\n  {line}" for line in shown)
