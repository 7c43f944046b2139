"""Finds a variant in a run, and writes what each exporter makes of it."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vbench.analysis.answers.cautions import cautions
from vbench.analysis.recorded import compared_axes, tables
from vbench.analysis.table import agree
from vbench.audit.correcting import corrections
from vbench.audit.findings import FIX
from vbench.audit.origin import Whereabouts, find_origin, place_of
from vbench.cli.variant_names import LEADER, choose_trial, meaning_of
from vbench.cli.views import terminal
from vbench.image.cache import ImageCache
from vbench.model.errors import InputError
from vbench.model.plugins.exporter import Export, ExportContext, Exporter
from vbench.model.plugins.hypervisor import Hypervisor, stand_in_files
from vbench.model.printable import printable
from vbench.model.results.run import FLAGS, WINNER, RunInfo
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.leaves import shown
from vbench.model.spec.window import Point, describe_point
from vbench.registry import Registry
from vbench.results.derived import identity
from vbench.results.directory import INFO, RunDirectory, slug
from vbench.results.folder import Folder
from vbench.results.outputs import Files, Outputs, first_free, numbered
from vbench.results.resolved import read_trials
from vbench.results.stored import damaged

DISKS = "/var/lib/libvirt/images"


def export_variant(
    folder: Path,
    variant: str,
    formats: Sequence[str],
    at: Sequence[str],
    out: Path | None,
    source: str | None,
    site: Path | None,
    registry: Registry,
) -> None:
    exporters = [registry.get(Exporter, name) for name in formats or registry.all(Exporter)]
    if variant.startswith(FIX) and not folder.is_dir():
        made = corrections(str(folder), site, variant, exporters, registry, terminal.say)
        _write_corrections(made, _places(Path(), out, variant, [str(folder.resolve()), variant]))
        return
    directory = RunDirectory(folder)
    info, (trials, facts) = directory.read_info(), read_trials(folder)
    run, asked = directory.read(), variant
    where, copied = Whereabouts(source, site, directory.is_own(info)), tables(info).origin
    if copied and variant.startswith(FIX) and all(one.variant != variant for one in trials):
        place = place_of(info, copied, where)
        made = corrections(*place, variant, exporters, registry, terminal.say)
        _write_corrections(made, _places(folder, out, variant, [identity(folder, run), variant]))
        return
    variant, labels = meaning_of(asked, run, trials)
    at, measured_as = [*at, *(f"{axis}={label}" for axis, label in labels.items())], variant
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
        # A budget's cgroup lasts only for a trial, and a definition that named it wouldn't start.
        guest = replace(guest, ram=replace(guest.ram, budget=None))
        image = ImageCache().root / info.images[guest.image]["digest"]
        return registry.get(Hypervisor, hypervisor).render(
            guest, stand_in_files(guest, str(image), DISKS), facts[guest.host]
        )

    compared = compared_axes(info)

    def context_at(*labels: str) -> ExportContext:
        trial = choose_trial(trials, variant, [*at, *labels])
        # On an axis that is compared, the baseline is the first label, as it is in the answer.
        shared = {axis: label for axis, label in trial.point.items() if axis not in compared}
        twins = (t for t in trials if t.variant == info.baseline and agree(t.point, shared))
        return ExportContext(trial, next(twins, trial), facts, render)

    levels, origin = _levels(info, variant, at), None
    if levels:
        contexts = {name: context_at(name) for name in levels}
        made = {exporter.name: exporter.export_policy(contexts) for exporter in exporters}
        point: Point = {}
    else:
        context = context_at()
        origin = find_origin(info, context.baseline, context.trial, where, registry, terminal.say)
        made = {one.name: one.export(replace(context, origin=origin)) for one in exporters}
        point = context.trial.point
        if origin and point != context.baseline.point:
            first = describe_point(context.baseline.point)
            terminal.say(f"Caution: this has only what differs from {first}. Is your VM like that?")
    subject = [identity(folder, run), variant, point]
    folder_name = asked.replace(" ", ",").replace("/", "-") if labels else variant
    files = _write(made, _places(folder, out, folder_name, subject))
    for name in made:
        if not files[name] and not origin and not levels:
            print(f"{name}: nothing to write")
    if origin and not any(files.values()):
        print(f"{variant} changes nothing of {origin.vm.name or 'the VM'}.")
    if levels and not any(files.values()):
        print("There is no policy to write in these formats.")
    if levels:
        print(f"For one level's own files, add an option such as --at {shlex.quote(levels[0])}.")
    if not levels:
        for line in _backends(context):
            terminal.say(f"Not exported: {line}.")
    for caution in cautions(run, measured_as, point):
        terminal.say(f"Caution: {variant} {caution}.")
    for flag in run.info.flags:
        terminal.say(f"The run was {flag}. {FLAGS.get(flag, '')}")


def _write(made: Mapping[str, Export], places: Iterable[Outputs]) -> Files:
    files = {name: _files_of(name, export) for name, export in made.items()}
    place = first_free(places, files)
    place.write(files, terminal.say)
    for name, export in made.items():
        if files[name]:
            print(name, *(f"  {place.path / file}" for file in files[name]), sep="\n")
            print("".join(f"  not expressed: {line}\n" for line in export.omitted), end="")
            for caution in export.cautions:
                terminal.say(f"Caution: {caution}")
    return files


def _write_corrections(made: Mapping[str, Export], places: Iterable[Outputs]) -> None:
    if not any(_write(made, places).values()):
        print("There is nothing to write in these formats.")


def _backends(context: ExportContext) -> list[str]:
    """A disk's back end is no part of its guest's definition."""
    lines = []
    for guest in context.trial.guests.values():
        for name, disk in guest.disks.items():
            backing = disk.backing
            if backing.backend:
                options = shown("backend_options", backing.backend_options)
                lines.append(f"the disk {name} was on {backing.backend}, with {options}")
    return list(dict.fromkeys(lines))


def _levels(info: RunInfo, variant: str, at: Sequence[str]) -> list[str]:
    """The levels of a search's policy, unless just one of them is asked for."""
    per = info.search.get("per")
    if not per or variant != WINNER or any(text.partition("=")[0].strip() == per for text in at):
        return []
    return [f"{per}={one['level']}" for one in info.search["policy"]]


def _files_of(format_name: str, made: Export) -> dict[str, bytes]:
    texts = dict(made.files)
    if made.omitted:
        texts["NOT-EXPRESSED.txt"] = "".join(f"{printable(line)}\n" for line in made.omitted)
    return {f"{format_name}/{name}": text.encode() for name, text in texts.items()}


def _places(folder: Path, out: Path | None, variant: str, subject: object) -> Iterator[Outputs]:
    if out:
        yield Outputs(Folder(out), "export", subject)
        return
    for name in numbered(slug(variant)):
        yield Outputs(Folder(folder), "export", subject, f"export/{name}")
