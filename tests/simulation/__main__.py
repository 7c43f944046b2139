import statistics
from dataclasses import replace

from tests.simulation import normal, reproductions, rough

for name, (system, _) in normal.EFFECTS.items():
    print(f"| {name} | {system.power(normal.POWER_RUNS):.0%} |", flush=True)
for name, (system, _) in normal.IDENTICAL.items():
    print(f"| {name} | {system.false_findings(normal.FALSE_FINDING_RUNS):.1%} |", flush=True)
for name, system in normal.LEAVING.items():
    print(f"| {name} | {system.coverage(normal.LEAVING_RUNS):.1%} |", flush=True)
for iterations in (None, normal.LONG_TAILS.most):
    coverage = replace(normal.LONG_TAILS, iterations=iterations).coverage(normal.LEAVING_RUNS)
    print(f"| Long tails, {iterations or 'adaptive'} | {coverage:.1%} |", flush=True)
for name, case in rough.CASES.items():
    print(f"| {name} | {statistics.fmean(case.outcomes(rough.RUNS)):.1%} |", flush=True)
for row in reproductions.table():
    print(row, flush=True)
