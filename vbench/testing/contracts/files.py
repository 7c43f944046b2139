"""The contracts of the kinds that read and write files."""

import contextlib
import math
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from vbench.analysis.summary import summarise
from vbench.model.errors import InputError
from vbench.model.plugins.exporter import ExportContext, Exporter
from vbench.model.plugins.hypervisor import Hypervisor, stand_in_files
from vbench.model.plugins.importer import Importer
from vbench.model.plugins.report import Report
from vbench.model.results.run import Run, RunInfo, VariantInfo
from vbench.model.results.samples import AGGREGATE, Sample
from vbench.model.settings.kinds import Value
from vbench.model.settings.knob import Knob
from vbench.model.spec.guest import GuestSpec
from vbench.testing.contracts.case import Case, need
from vbench.testing.planning import plan_trial, registry_with

# Text that must come out of a report as text.
HOSTILE = "<script>alert(1)</script>"


def _need_relative(names: Iterable[str]) -> None:
    for name in map(PurePosixPath, names):
        need(not name.is_absolute() and ".." not in name.parts, f"{name} is outside its directory")


def report(plugin: Report, case: Case) -> None:
    if plugin.history_only:
        return
    variants = ("baseline", HOSTILE)
    info = RunInfo(
        "Made-up samples", variants[0], list(map(VariantInfo, variants)), "done", flags=["emulated"]
    )
    samples = [
        Sample(
            name, n, "load", "", AGGREGATE, "iops", 100.0 + n + 9 * place, "1/s", "higher", True, {}
        )
        for place, name in enumerate(variants)
        for n in (1, 2, 3)
    ]
    plugin.render(empty := Run(info, [], []), summarise(empty))
    files = plugin.render(run := Run(info, [], samples), summarise(run))
    need(
        files and all(isinstance(data, bytes) for data in files.values()),
        "it must give files, as bytes",
    )
    _need_relative(files)
    for name, data in files.items():
        need(
            name.endswith(".png") or b"emulated" in data.lower(),
            f"{name} must carry the run's flags",
        )
        is_markup = name.endswith((".html", ".xml", ".svg"))
        need(not is_markup or HOSTILE.encode() not in data, f"{name} must escape users' text")


def exporter(plugin: Exporter, case: Case) -> None:
    baseline, registry = plan_trial(host=case.host), registry_with(plugin)
    odd = Value("an odd knob", "hv", Knob.command(["odd"], write=["odd", "{}"]), "1")
    facts = {"hv": case.host.facts}

    def render(name: str, guest: GuestSpec) -> str:
        files = stand_in_files(guest, "/image", "/disks")
        return registry.get(Hypervisor, name).render(guest, files, facts["hv"])

    made = plugin.export(ExportContext(baseline.with_settings(odd), baseline, facts, render))
    _need_relative(made.files)
    need(
        "odd" in " ".join([*made.files.values(), *made.omitted]),
        "it must list what it can't express",
    )


def importer(plugin: Importer, case: Case) -> None:
    suffixes = plugin.suffixes
    need(suffixes and not isinstance(suffixes, str), "`suffixes` must be a list of endings")
    need(all(suffix == suffix.lower() for suffix in suffixes), "`suffixes` must be in lower case")
    need(case.output, "give check_plugin the text of a real file as `output`")
    text = case.output or ""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results" + suffixes[0])

        def read(content: str) -> Run:
            path.write_text(content, encoding="utf-8")
            return plugin.read(path)

        run = read(text)
        need(run.info.status == "imported", "the run's status must be `imported`")
        need(run.samples, "it must give samples")
        need(all(math.isfinite(one.value) for one in run.samples), "its figures must be finite")
        named = {variant.name for variant in run.info.variants}
        used = {run.info.baseline, *(sample.variant for sample in run.samples)}
        need(used <= named, "the run's `variants` must list the baseline and every sample's")
        summarise(run)
        for junk in ("", "Segmentation fault\n"):
            with contextlib.suppress(InputError):
                read(junk)
                need(False, f"it must raise InputError for a file that holds {junk!r}")
        for length in range(0, len(text), len(text) // 50 + 1):
            with contextlib.suppress(InputError):
                read(text[:length])
