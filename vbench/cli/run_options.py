"""The options of `vbench run`, which the commands like it share."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vbench.cli import options
from vbench.model.errors import InputError

if TYPE_CHECKING:
    from vbench.campaign.request import Request

Command = Callable[..., None]


@dataclass(frozen=True)
class RunOptions:
    scenario: options.ScenarioName
    site: options.SiteFile = None
    lab: options.Lab = False
    scale: options.Scale = None
    sets: options.Sets = None
    only: Annotated[
        list[str] | None, typer.Option(metavar="VARIANT", help="Run just this variant.")
    ] = None
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An empty directory for the results.")
    ] = None
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Fixes the shuffled order.")
    ] = None
    tune_host: options.TuneHost = False
    keep_on_failure: Annotated[
        bool,
        typer.Option("--keep-on-failure", help="Stop at an invalid window, and leave all running."),
    ] = False
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run every Nth iteration, from the Ith.")
    ] = None
    detach: Annotated[
        bool,
        typer.Option("--detach", help="Go on in the background. Follow it with `vbench status`."),
    ] = False
    profile: Annotated[
        bool,
        typer.Option("--profile", help="Also profile QEMU, in one more window of each variant."),
    ] = False
    allow_paths: options.AllowPaths = None
    plugins: options.Plugins = None

    def request(self, study: str = "run") -> "Request":
        from vbench.campaign.request import Request

        return Request(
            scenario=self.scenario,
            scale=self.scale,
            sets=self.sets or (),
            only=self.only or (),
            site=self.site,
            lab=self.lab,
            tune_host=self.tune_host,
            allow_paths=self.allow_paths or (),
            plugins=self.plugins or (),
            study=study,
            shard=_parse_shard(self.shard),
            profile=self.profile,
        )


def with_run_options(*, but: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives a command these options, which it gets as its first argument."""
    shared = [p for p in inspect.signature(RunOptions).parameters.values() if p.name not in but]

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[1:]

        @functools.wraps(command)
        def with_options(**values: Any) -> None:
            given = {one.name: values.pop(one.name) for one in shared}
            command(RunOptions(**{"scenario": "", **given}), **values)

        # Typer finds a command's options in these two.
        parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*shared, *own)]
        parameters.sort(key=lambda one: one.default is not one.empty)
        vars(with_options)["__signature__"] = inspect.Signature(parameters)
        with_options.__annotations__ = {one.name: one.annotation for one in parameters}
        return with_options

    return decorate


def _parse_shard(text: str | None) -> tuple[int, ...]:
    match = re.fullmatch(r"\s*(\d{1,5})\s*/\s*(\d{1,5})\s*", text or "")
    if text is not None and not (match and 1 <= int(match[1]) <= int(match[2])):
        raise InputError(f"--shard {text}: not a part of a whole", "Write it like 1/4, from 1.")
    return tuple(map(int, match.groups())) if match else ()
