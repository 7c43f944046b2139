"""Samples that were made elsewhere, and the encodings that users' files come in."""

import pytest

from tests.helpers import FIXTURES, MINIMAL, vbench, write
from vbench.analysis.summary import summarise
from vbench.model.errors import InputError
from vbench.textfile import read_text
from vbench_plugins.importers.csv import limits, read_csv

SAMPLES = FIXTURES / "samples"


def changes(path):
    found = summarise(read_csv(path)).comparisons
    return {(c.metric, *c.params.values()): (round(c.change, 2), c.verdict) for c in found}


def table(folder, header, row, labels=("",), counter=False):
    """Three iterations of `a` at 100 and of `b` at 120, at each label."""
    lines = [header]
    for variant, level in (("a", 100), ("b", 120)):
        for place, label in enumerate(labels):
            for n in (1, 2, 3):
                i = n + 3 * place if counter else n
                lines.append(
                    row.format(v=variant, i=i, x=(level + n / 10) * (1 + place), label=label)
                )
    return write(folder, "\n".join(lines) + "\n", "s.csv")


BETTER, HIGHER, WORSE = (0.2, "better"), (0.2, "higher"), (0.2, "worse")


def test_an_axis_survives_iterations_that_are_counted_through():
    assert changes(SAMPLES / "counter-axis.csv") == {
        ("iops", "4k"): (0.15, "better"),
        ("iops", "1M"): (-0.13, "worse"),
    }


def test_variants_that_share_no_iteration_are_compared_unpaired():
    summary = summarise(read_csv(SAMPLES / "unpaired.csv"))
    (found,) = summary.comparisons
    assert (round(found.change, 3), found.verdict, found.paired) == (0.2, "better", False)
    assert "unpaired" in summary.answers[0].lines[-1]


def test_a_column_for_each_metric(tmp_path):
    assert changes(SAMPLES / "wide.csv") == {
        ("iops",): (0.33, "better"),
        ("latency_mean",): (-0.27, "better"),
    }
    assert (
        "virtio   better   +33.3%"
        in vbench("report", SAMPLES / "wide.csv", "--out", tmp_path).stdout
    )


@pytest.mark.parametrize("counter", [False, True])
@pytest.mark.parametrize(
    ("heading", "labels"),
    [
        ("bs", ("512", "4k")),
        ("iodepth", ("1", "32")),
        ("mode", ("read", "write")),
        ("n (axis)", ("1", "2")),
    ],
)
def test_a_wide_table_with_an_axis(tmp_path, heading, labels, counter):
    path = table(
        tmp_path, f"variant,iteration,{heading},IOPS", "{v},{i},{label},{x}", labels, counter
    )
    assert changes(path) == {("iops", label): BETTER for label in labels}


def test_numbers_that_alone_tell_rows_apart_are_an_axis(tmp_path):
    path = table(tmp_path, "variant,iteration,n,score", "{v},{i},{label},{x}", ("1", "2"))
    assert changes(path) == {("score", "1"): HIGHER, ("score", "2"): HIGHER}


@pytest.mark.parametrize(
    "header",
    [
        "Latency mean (us)",
        "Latency mean\uff08us\uff09",
        "latency_mean [us]",
        "latency_mean_us",
        "latency_mean\n,,us",
        "latency_mean\n,,\uff08us\uff09",
    ],
)
def test_a_wide_table_s_units(tmp_path, header):
    path = table(tmp_path, f"variant,iteration,{header}", "{v},{i},{x}")
    assert changes(path) == {("latency_mean",): WORSE}
    assert {sample.unit for sample in read_csv(path).samples} == {"us"}


def test_remarks_and_constants_are_no_headline(tmp_path):
    header = "variant,iteration,date,timestamp,errors,score"
    run = read_csv(table(tmp_path, header, "{v},{i},26.12.2026,17000{i},0,{x}"))
    assert list(dict.fromkeys(sample.metric for sample in run.samples)) == ["score", "errors"]


def test_a_setting_that_only_names_the_variant_is_no_axis(tmp_path):
    path = table(tmp_path, "variant,iteration,threads,metric,value", "{v},{i},{v},iops,{x}")
    assert changes(path) == {("iops",): BETTER}


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("n,iops", "{label},{x}", "the column n could be a setting or a metric"),
        ("iops", "{x}k", r"s.csv:2: iops is `100.1k`"),
        ("note", "fine", "no column holds a metric"),
        ("iops,jitter,unit", "{x},{x},s", "the column unit could be of any metric"),
        ("iops,IOPS (1/s)", "{x},{x}", "2 columns hold iops"),
        ("iops,", "{x},{x}", "column 4 has figures and no name"),
        ("value", "{x}", "no column for metric"),
        ("iops", "1e308", "iops is `1e308`"),
        ("iops,jitter", "1,2\nvariant,iteration,jitter,iops", "differs from the first"),
    ],
)
def test_a_wide_table_that_is_unclear_is_refused(tmp_path, header, row, cause):
    path = table(tmp_path, f"variant,iteration,{header}", "{v},{i}," + row, ("1", "2"), True)
    with pytest.raises(InputError, match=cause):
        read_csv(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("thousands", "thousands.csv:3: the point in 1.101 could mark decimals or thousands"),
        ("better-clash", "clash.csv:3: the rows of lat disagree on `better`"),
    ],
)
def test_samples_that_could_be_read_two_ways_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        read_csv(SAMPLES / f"{name}.csv")


def test_one_row_s_direction_serves_for_its_metric(tmp_path):
    path = table(tmp_path, "variant,iteration,metric,value,better", "{v},{i},lat,{x},")
    path.write_text(path.read_text().replace(",\n", ",lower\n", 1))
    assert changes(path) == {("lat",): WORSE}


def test_invalid_baselines_and_files_are_named(tmp_path):
    path = table(tmp_path, "variant,iteration,metric,value,valid", "{v},{i},iops,{x},{v}!")
    text = path.read_text().replace("a!", "false")
    path.write_text(text.replace("b!", "true"))
    assert "the baseline, a, is marked invalid" in vbench("report", path, status=2).stderr
    assert "every sample of a" in vbench("report", path, "--baseline", "b").stdout
    path.write_text(text.replace("b!", "false"))
    assert "every sample is marked invalid" in vbench("report", path, status=2).stderr


def test_the_largest_and_smallest_values_can_be_reported(tmp_path):
    values = ("1e100", "-1e100", "5e-324", "0", "1e-300", "9e99")
    text = "variant,iteration,one,two,three\n" + "".join(
        f"{'ab'[n % 2]},{n // 2},{value},{value.lstrip('-') if value != '0' else 1},{values[-n]}\n"
        for n, value in enumerate(values)
    )
    path = write(tmp_path, text, "s.csv")
    assert "one" in vbench("report", path).stdout
    assert "one" in vbench("compare", path, path).stdout


TEXTS = [
    "a = 1\n",
    'title = "Größe"\n',
    'measure = "5µs"\n',
    "variant;iteration;metric;value\nnaïve;1;latency;1,5\n",
    MINIMAL + "# “été” – 5 €\n",
    "\x1b[32mok\x1b[0m ±5 µs\n",
]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_read_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize("name", ["a→b", "×2", "日本語", "1\xa0234", "✓"])
@pytest.mark.parametrize("rows", [0, 3, 600_000])
def test_utf_8_is_never_taken_for_anything_else(tmp_path, name, rows):
    text = "plain,1,iops,100.5\n" * rows + f"{name},1,iops,1\n"
    (tmp_path / "file").write_bytes(text.encode())
    assert read_text(tmp_path / "file", 1 << 30).splitlines()[-1] == f"{name},1,iops,1"


def test_a_spreadsheet_s_formats_for_iterations_and_its_totals(tmp_path):
    text = "variant;iteration;iops;note\na;1,00;5,5;ok\na;2E+00;6;ok\nTotal;3;11,5\n"
    samples = read_csv(write(tmp_path, text, "s.csv")).samples
    assert [(s.iteration, s.value, s.params) for s in samples] == [(1, 5.5, {}), (2, 6, {})]


@pytest.mark.parametrize(
    ("limit", "header", "row", "cause"),
    [
        ("MAX_SAMPLES", "metric,value", "a,{n},iops,1", "21 samples are more than 20"),
        ("MAX_CELLS", "metric,value", "a,{n},iops,1", "84 cells are more than 20"),
        ("MAX_SERIES", "metric,value", "a,1,m{n},1", "more than 20 series"),
        ("MAX_WORKLOADS", "workload,iops", "a,1,w{n},1", "more than 20 workloads"),
    ],
)
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit, header, row, cause):
    monkeypatch.setattr(limits, limit, 20)
    rows = [row.format(n=n) for n in range(21)]
    with pytest.raises(InputError, match=cause):
        read_csv(write(tmp_path, "\n".join([f"variant,iteration,{header}", *rows]), "s.csv"))


def test_each_figure_of_a_wide_table_counts_and_empty_rows_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SAMPLES", 20)
    lines = ["variant,iteration,iops,jitter", *(f"a,{n},5,{n}" for n in range(10)), *[",,,"] * 99]
    assert len(read_csv(write(tmp_path, "\n".join(lines), "s.csv")).samples) == 20
    with pytest.raises(InputError, match="22 samples"):
        read_csv(write(tmp_path, "\n".join([*lines, "a,10,5,6"]), "s.csv"))
