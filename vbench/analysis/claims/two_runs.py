"""Judges a scenario's claims from two runs, between which their user made a change by hand."""

from dataclasses import replace

from vbench.analysis import recorded
from vbench.analysis.claims.verdicts import judge_claims
from vbench.analysis.table import SampleTable
from vbench.model.results.run import Run
from vbench.model.results.summary import ClaimResult


def stands_for(first: Run, second: Run) -> str | None:
    """The variant that the second run's baseline stands for, if the two are such a pair."""
    runs = (first.info, second.info)
    tables = (recorded.tables(info).compare for info in runs)
    names = {table.second if table else None for table in tables}
    is_pair = all(info.existing_guests for info in runs) and first.info.name == second.info.name
    return names.pop() if is_pair and len(names) == 1 else None


def judge_together(first: Run, second: Run, variant: str) -> list[ClaimResult]:
    """As though one run had had both. Iterations of the same number count as a pair."""
    baseline = second.info.baseline
    own = next(one for one in second.info.variants if one.name == baseline)
    others = [one for one in first.info.variants if one.name != variant]
    needs = {
        claim: [*first.info.unmet_needs.get(claim, ()), *second.info.unmet_needs.get(claim, ())]
        for claim in {*first.info.unmet_needs, *second.info.unmet_needs}
    }
    if len(first.info.existing_guests) != len(second.info.existing_guests):
        lack = "the two runs had different numbers of guests"
        needs = {claim.id: [lack] for claim in recorded.tables(first.info).claims}
    info = replace(
        first.info,
        variants=[*others, replace(own, name=variant, parent=first.info.baseline)],
        flags=list(dict.fromkeys([*first.info.flags, *second.info.flags])),
        stand_ins={**first.info.stand_ins, **second.info.stand_ins},
        unmet_needs=needs,
    )
    windows = [window for window in first.windows if window.variant != variant]
    windows += [replace(w, variant=variant) for w in second.windows if w.variant == baseline]
    samples = [sample for sample in first.samples if sample.variant != variant]
    samples += [replace(s, variant=variant) for s in second.samples if s.variant == baseline]
    return judge_claims(SampleTable(replace(first, info=info, windows=windows, samples=samples)))
