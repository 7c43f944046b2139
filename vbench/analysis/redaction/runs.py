"""Redacts a run's record. A field without a rule of its own keeps only harmless words."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from vbench.analysis.redaction import identifiers, scenarios
from vbench.analysis.redaction.words import Words
from vbench.model.results.capacity import FAILURE
from vbench.model.results.experiment import Setup, WorkloadSetup
from vbench.model.results.run import Run, RunInfo, VariantInfo, WindowRecord

# A failure quotes whatever a tool printed.
NO_REASON = "its cause is redacted"
LEFT_OUT = r"hostname|kernel command line|disk .* wwid"
HARDWARE = (
    r"system( vendor| model)?|kernel|architecture|CPU|microcode|firmware|QEMU|libvirt|Xen"
    r"|SMT|NIC .*|vulnerability .*|(frequency|idle) \w+"
)
# `vbench init --from` puts the VM's name after this.
DRAFT_TITLE = "Remedies for "
Record = TypeVar("Record")


class Redactor:
    """Runs that are compared share one, so that a hidden label has the same mark in each."""

    def __init__(self) -> None:
        self._words = Words()
        self._names: dict[str, str] = {}
        self._private_labels: set[str] = set()

    def learn(self, run: Run) -> None:
        """Takes in which of a run's texts are names of results, and which are private."""
        info, words = run.info, self._words
        variants = [*(variant.name for variant in info.variants), *info.full_variants]
        results = {name for sample in run.samples for name in (sample.workload, sample.metric)}
        words.allow([*variants, *results, *info.axes, *info.hosts])
        words.allow([*scenarios.names_in(info.scenario), *scenarios.published_labels(info)])
        words.allow(identifiers.disk_models(info))
        words.hide_machines(identifiers.recorded_names(info))
        self._private_labels.update(scenarios.private_labels(info, words))
        quoted = [*quoted_reasons(run), *self._private_labels]
        words.hide_quotes([*quoted, *scenarios.private_values(info.scenario, words)])
        self._names.clear()

    def name(self, text: str) -> str:
        if text not in self._names:
            is_private = text in self._private_labels
            self._names[text] = self._words.mark(text) if is_private else self._words.name(text)
        return self._names[text]

    def run(self, run: Run) -> Run:
        original = run.original and self.run(run.original)
        self.learn(run)
        profiles = {self.name(name): self._stacks(own) for name, own in run.profiles.items()}
        windows = list(map(self._window, run.windows))
        samples = mapped(run.samples, self.name)
        return Run(self._info(run.info), windows, samples, profiles, original)

    def _info(self, info: RunInfo) -> RunInfo:
        words, message = self._words, self._words.message
        title = info.title
        if "origin" in info.scenario and title.startswith(DRAFT_TITLE):
            title = f"{DRAFT_TITLE}a VM"
        sets = [self.name(text.partition("=")[0].strip()) for text in info.request.get("sets", ())]
        capacity = [
            replace(
                mapped(one, self.name),
                reason=NO_REASON if one.limit == FAILURE else message(one.reason),
            )
            for one in info.capacity
        ]
        return self._with(
            info,
            title=words.title(title),
            name=words.title(info.name),
            summary=words.title(info.summary),
            error=info.error and NO_REASON,
            command="",
            request={"sets": sets, "study": self.name(info.study)} if info.request else {},
            inputs={},
            variants=list(map(self._variant, info.variants)),
            scenario=scenarios.redacted_scenario(info, words, self.name),
            hosts={self.name(role): self._host(host) for role, host in info.hosts.items()},
            images={self.name(n): mapped(one, words.fact) for n, one in info.images.items()},
            versions=info.versions,
            notes=list(map(message, info.notes)),
            unmet_needs={self.name(n): mapped(v, message) for n, v in info.unmet_needs.items()},
            shortcuts=[self._with(one, note=message(one.note)) for one in info.shortcuts],
            cpu_maps=mapped(info.cpu_maps, message),
            search=mapped(info.search, message),
            capacity=capacity,
            setup=info.setup and self._setup(info.setup),
            parameters={self.name(n): self._parameters(own) for n, own in info.parameters.items()},
        )

    def _parameters(self, parameters: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
        kept = {}
        for key, values in parameters.items():
            if self._words.is_private(key):
                kept[self.name(key)] = [self._words.mark(str(value)) for value in values]
            else:
                kept[self.name(key)] = mapped(list(values), self.name)
        return kept

    def _setup(self, setup: Setup) -> Setup:
        words = self._words
        tunings = {
            words.message(name): {
                self.name(key): words.value(f"{name}.{key}", text) for key, text in own.items()
            }
            for name, own in setup.tunings.items()
        }
        guests = {
            self.name(group): {
                words.message(part): self._details(text) for part, text in own.items()
            }
            for group, own in setup.guests.items()
        }
        return self._with(
            setup,
            tunings=tunings,
            guests=guests,
            workloads=list(map(self._workload, setup.workloads)),
            copy_differs=list(map(words.message, setup.copy_differs)),
        )

    def _details(self, text: str) -> str:
        """Such as "1 GiB, bus = scsi". A value may have commas of its own."""
        details = re.split(r", (?=[^\s,]+ = )", text)
        return ", ".join(self._change(one) for one in details)

    def _workload(self, workload: WorkloadSetup) -> WorkloadSetup:
        """Its commands and files may have any of its parameters, and with no key to judge by."""
        return self._with(
            workload,
            description=self._words.message(workload.description),
            commands={
                purpose: self._words.mark(line) for purpose, line in workload.commands.items()
            },
            files={},
        )

    def _variant(self, variant: VariantInfo) -> VariantInfo:
        texts = ("lacks", "notes", "skipped", "omitted")
        return self._with(
            variant,
            description=self._words.title(variant.description),
            changes=list(map(self._change, variant.changes)),
            **{key: mapped(getattr(variant, key), self._words.message) for key in texts},
        )

    def _change(self, line: str) -> str:
        key, equals, value = line.partition(" = ")
        return self._words.message(key) + equals + self._words.value(key, value)

    def _host(self, host: Mapping[str, str]) -> dict[str, str]:
        words, kept = self._words, {}
        for key, text in host.items():
            if re.fullmatch(HARDWARE, key):
                # An interface's name is the site's, and can hold its MAC address.
                kept[words.message(key) if key.startswith("NIC ") else key] = words.fact(text)
            elif not re.fullmatch(LEFT_OUT, key):
                kept[words.message(key)] = words.message(text)
        return kept

    def _window(self, window: WindowRecord) -> WindowRecord:
        return self._with(
            window,
            reason=window.reason and NO_REASON,
            notes=list(map(self._words.message, window.notes)),
            settings=list(map(self._setting, window.settings)),
            raw="",
        )

    def _setting(self, setting: Mapping[str, Any]) -> dict[str, Any]:
        name = setting["name"]
        values = {
            key: setting[key] and self._words.value(name, setting[key])
            for key in ("wanted", "original", "observed")
        }
        place = {"name": self._words.message(name), "on": self.name(setting["on"])}
        return {**place, **values, "ok": setting["ok"]}

    def _stacks(self, stacks: Mapping[str, int]) -> dict[str, int]:
        """Functions are those of the kernel and QEMU. A frame in brackets is a file's name."""

        def file(found: re.Match[str]) -> str:
            return self.name(found[0])

        return {re.sub(r"(?<=\[)[^];]+", file, stack): n for stack, n in stacks.items()}

    def _with(self, record: Record, **ready: Any) -> Record:
        """The record with these fields, and with only harmless names in its others."""
        others = {key: value for key, value in _fields(record).items() if key not in ready}
        return type(record)(**ready, **{k: mapped(v, self.name) for k, v in others.items()})


def quoted_reasons(run: Run) -> list[str]:
    """The causes of failures that a note or a search's result repeats."""
    info = run.info
    said = " ".join([*info.notes, *info.search.get("dropped", {}).values()])
    reasons = {info.error, *(window.reason for window in run.windows)}
    return [reason for reason in reasons if reason in said]


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def mapped(value: Any, change: Callable[[str], str]) -> Any:
    """The same data, with every text in it changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, float | int) or value is None:
        return value
    if isinstance(value, Mapping):
        return {change(key): mapped(inner, change) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(mapped(inner, change) for inner in value)
    return replace(value, **{key: mapped(inner, change) for key, inner in _fields(value).items()})
