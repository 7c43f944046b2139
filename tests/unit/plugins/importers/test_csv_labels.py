"""Gaps and spellings in a CSV change neither its headline nor its variants."""

import unicodedata

import pytest

from tests.helpers import write
from vbench.analysis.table import SampleTable
from vbench_plugins.importers.csv import read_csv

WIDE = "variant,iteration,iops,latency_mean\n"
LONG = "variant,iteration,metric,value,valid\n"


@pytest.mark.parametrize(
    "text",
    [
        WIDE + "a,1,,5\na,2,10,5\nb,1,11,4\n",
        WIDE + "a,1,,\nb,1,,4\na,2,10,5\nb,2,11,4\n",
        LONG + "a,1,iops,,false\na,1,latency_mean,5,true\nb,1,iops,11,true\n",
    ],
)
def test_a_missing_first_figure_keeps_the_headline_and_the_baseline(tmp_path, text):
    run = read_csv(write(tmp_path, text, "a.csv"))
    assert (SampleTable(run).headlines, run.info.baseline) == ({"": "iops"}, "a")


def test_each_workload_s_headline_is_the_first_column_that_it_has(tmp_path):
    text = f"workload,{WIDE}disk,a,1,,5\nnet,a,1,,7\ndisk,a,2,10,5\n"
    headlines = SampleTable(read_csv(write(tmp_path, text, "a.csv"))).headlines
    assert headlines == {"disk": "iops", "net": "latency_mean"}


def test_a_decomposed_label_is_the_same_label(tmp_path):
    other = unicodedata.normalize("NFD", "réglé,2,café,11\n")
    text = f"variant,iteration,workload,iops\nréglé,1,café,10\n{other}"
    run = read_csv(write(tmp_path, text, "a.csv"))
    assert [(s.variant, s.workload) for s in run.samples] == [("réglé", "café")] * 2
