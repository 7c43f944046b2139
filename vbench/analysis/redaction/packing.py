"""The record of a run for `vbench pack`: its experiment whole, and nothing that names a host."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from vbench.analysis.redaction import identifiers
from vbench.analysis.redaction.runs import Redactor, mapped, quoted_reasons
from vbench.analysis.table import SampleTable
from vbench.model.results.experiment import Setup
from vbench.model.results.run import Run, RunInfo

# The fields of run.json that are published as they are, and so must be searched for secrets.
AS_WRITTEN = ("title", "name", "summary", "scenario", "parameters", "plugins", "files")
# The options that belong to the experiment. The others are about the place where it ran.
OF_EXPERIMENT = ("study", "sets", "only")
COMMAND_LINE = "kernel command line"


class Packer(Redactor):
    """It redacts all but the experiment, whose words it takes to be public."""

    def __init__(self, published: Iterable[str]) -> None:
        super().__init__()
        self._words.allow(published)
        self._kept: set[str] = set()

    def learn(self, run: Run) -> None:
        """A reproduction finds the original's results by their names, so those stay as they are."""
        info, headlines = run.info, SampleTable(run).headlines
        self._kept |= {variant.name for variant in info.variants} | {*info.full_variants}
        for axes in (info.axes, info.full_axes):
            self._kept |= {*axes, *(label for labels in axes.values() for label in labels)}
        self._kept |= {*info.hosts, *info.images}
        for sample in run.samples:
            self._kept |= {sample.workload, sample.machine, sample.metric, sample.unit}
            if sample.metric == headlines.get(sample.workload):
                self._kept.add(sample.case)
        self._words.allow([*self._kept, str(info.scenario), *identifiers.disk_models(info)])
        self._words.hide_machines(identifiers.recorded_names(info))
        self._words.hide_quotes(quoted_reasons(run))

    def name(self, text: str) -> str:
        return text if text in self._kept else super().name(text)

    def _info(self, info: RunInfo) -> RunInfo:
        return replace(
            super()._info(replace(info, scenario={}, parameters={})),
            **{field: getattr(info, field) for field in AS_WRITTEN},
            request={key: info.request[key] for key in OF_EXPERIMENT if key in info.request},
        )

    def _setup(self, setup: Setup) -> Setup:
        # A command has the address of its server, which may be a machine of the site.
        title = self._words.title
        workloads = [
            replace(one, commands=mapped(one.commands, title), files=mapped(one.files, title))
            for one in setup.workloads
        ]
        return replace(setup, workloads=workloads)

    def _host(self, host: Mapping[str, str]) -> dict[str, str]:
        kept = super()._host(host)
        if "hostname" in host:
            # The mark still shows whether two roles were one machine.
            kept["hostname"] = self._words.mark(host["hostname"])
        if COMMAND_LINE in host:
            kept[COMMAND_LINE] = self._words.message(host[COMMAND_LINE])
        return kept
