"""Finds a variant in a run, and writes what each exporter makes of it."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vbench.analysis.cautions import cautions
from vbench.analysis.table import agree
from vbench.audit.origin import find_origin
from vbench.cli.views import terminal
from vbench.image.cache import ImageCache
from vbench.model.errors import InputError, choose_from
from vbench.model.plugins.exporter import Export, ExportContext, Exporter
from vbench.model.plugins.hypervisor import Hypervisor, stand_in_files
from vbench.model.printable import printable
from vbench.model.results.run import FLAGS, WINNER, RunInfo
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Point, describe_point
from vbench.registry import Registry
from vbench.results.directory import INFO, RunDirectory, slug, write_atomically
from vbench.results.resolved import read_trials
from vbench.results.stored import damaged

DISKS = "/var/lib/libvirt/images"
# What led a search, and was not confirmed.
LEADER = "leader"


def export_variant(
    folder: Path,
    variant: str,
    formats: Sequence[str],
    at: Sequence[str],
    out: Path | None,
    source: str | None,
    registry: Registry,
) -> None:
    exporters = [registry.get(Exporter, name) for name in formats or registry.all(Exporter)]
    info, (trials, facts) = RunDirectory(folder).read_info(), read_trials(folder)
    run, measured_as = RunDirectory(folder).read(), variant
    if info.has_rejected_winner and variant == WINNER:
        hint = f"`{shlex.join(['vbench', 'export', str(folder), LEADER])}` writes it even so."
        has_leader = any(trial.variant == WINNER for trial in trials) and "per" not in info.search
        verdict = info.search.get("verdict", "")
        raise InputError(f"the search has no winner. {verdict}".strip(), hint if has_leader else "")
    if info.has_rejected_winner and variant == LEADER and info.baseline != LEADER:
        measured_as = WINNER
        trials = [replace(t, variant=LEADER) if t.variant == WINNER else t for t in trials]
    facts = {
        role: replace(known, environment=info.hosts.get(role, {})) for role, known in facts.items()
    }
    for guest in (guest for one in trials for guest in one.guests.values()):
        if guest.image not in info.images:
            raise damaged(folder / INFO, ("images", guest.image), "this key is missing")

    def render(hypervisor: str, guest: GuestSpec) -> str:
        image = ImageCache().root / info.images[guest.image]["digest"]
        return registry.get(Hypervisor, hypervisor).render(
            guest, stand_in_files(guest, str(image), DISKS), facts[guest.host]
        )

    def context_at(*labels: str) -> ExportContext:
        trial = _choose(trials, variant, [*at, *labels])
        twins = (t for t in trials if t.variant == info.baseline and agree(t.point, trial.point))
        return ExportContext(trial, next(twins, trial), facts, render)

    top = out or folder / "export" / slug(variant)
    if names := _levels(info, variant, at):
        levels = {name: context_at(name) for name in names}
        written = [_write(e.name, e.export_policy(levels), top, False) for e in exporters]
        if not any(written):
            print("There is no policy to write in these formats.")
        point: Point = {}
        print(f"For one level's own files, add an option such as --at {shlex.quote(names[0])}.")
    else:
        context = context_at()
        origin = find_origin(info, context.baseline, context.trial, source, registry, terminal.say)
        _export(exporters, replace(context, origin=origin), top)
        point = context.trial.point
    for caution in cautions(run, measured_as, point):
        terminal.say(f"Caution: {variant} {caution}.")
    for flag in info.flags:
        terminal.say(f"The run was {flag}. {FLAGS.get(flag, '')}")


def _levels(info: RunInfo, variant: str, at: Sequence[str]) -> list[str]:
    """The levels of a search's policy, unless just one of them is asked for."""
    per = info.search.get("per")
    if not per or variant != WINNER or any(text.partition("=")[0].strip() == per for text in at):
        return []
    return [f"{per}={one['level']}" for one in info.search["policy"]]


def _export(exporters: Sequence[Exporter], context: ExportContext, top: Path) -> None:
    origin, has_written = context.origin, False
    for exporter in exporters:
        if _write(exporter.name, exporter.export(context), top, bool(origin)):
            has_written = True
        elif not origin:
            print(f"{exporter.name}: nothing to write")
    if origin and not has_written:
        print(f"{context.trial.variant} changes nothing of {origin.vm.name or 'the VM'}.")


def _write(format_name: str, made: Export, top: Path, is_private: bool) -> bool:
    """Returns whether there was anything to write."""
    files = dict(made.files)
    if made.omitted:
        files["NOT-EXPRESSED.txt"] = "".join(f"{printable(line)}\n" for line in made.omitted)
    else:
        (top / format_name / "NOT-EXPRESSED.txt").unlink(missing_ok=True)
    if files:
        print(format_name)
    for name, text in files.items():
        write_atomically(path := top / format_name / name, text.encode())
        mode = 0o755 if text.startswith("#!") else 0o644
        # A user's own definition may hold passwords.
        path.chmod(mode & 0o700 if is_private else mode)
        print(f"  {path}")
    for line in made.omitted:
        print(f"  not expressed: {line}")
    return bool(files)


def _choose(trials: Sequence[TrialSpec], variant: str, at: Sequence[str]) -> TrialSpec:
    own = [trial for trial in trials if trial.variant == variant]
    if not own:
        hint = choose_from(variant, {trial.variant for trial in trials})
        raise InputError(f"the run has no variant `{variant}`", hint)
    wanted = {tuple(part.strip() for part in text.split("=", 1)) for text in at}
    fitting = [trial for trial in own if wanted <= set(trial.point.items())]
    if len(fitting) != 1:
        points = "; ".join(describe_point(trial.point) for trial in own)
        hint = f"Choose one with --at: {points}." if points else "Leave --at out."
        raise InputError(f"{variant} ran at {len(fitting)} such points", hint)
    return fitting[0]
