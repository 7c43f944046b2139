"""What the rules, and the checks of `vbench doctor`, find wrong with a VM."""

import re
from collections.abc import Iterator

from vbench.audit.subject import Subject, neighbours
from vbench.model.definition import Definition
from vbench.model.facts import HostFacts
from vbench.model.plugins.check import Check
from vbench.model.plugins.rule import Advice, Rule, RuleContext
from vbench.registry import Registry
from vbench.testbed.host import Host


def findings(
    subject: Subject, facts: HostFacts, host: Host | None, registry: Registry
) -> list[Advice]:
    context = RuleContext(subject.vm, facts, neighbours(subject, host, registry) if host else ())
    found = of_rules(context, registry)
    return [*found, *(_of_doctor(subject.vm, host, registry) if host else ())]


def of_rules(context: RuleContext, registry: Registry) -> list[Advice]:
    return [advice for rule in registry.all(Rule).values() for advice in rule.examine(context)]


def _of_doctor(vm: Definition, host: Host, registry: Registry) -> Iterator[Advice]:
    concerns = ("guests", "nics") if vm.nics else ("guests",)
    for check in registry.all(Check).values():
        for finding in check.examine(host):
            if finding.level != "ok" and finding.bears_on in concerns:
                yield Advice(
                    "host-" + re.sub(r"\W+", "-", finding.topic.lower()),
                    f"`vbench doctor` warns of the host's {finding.topic}.",
                    finding.text,
                    finding.advice,
                )
