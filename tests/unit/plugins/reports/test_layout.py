"""Reports as Chromium lays them out, on a phone and on paper."""

import json
import random
import re
import subprocess

import lxml.html
import pytest

from tests.helpers import machine, write
from tests.simulated_runs import simulated_hosts
from tests.simulation import commands

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("own_cache")]
# The width of A4 within the report's margins, in CSS pixels.
PAPER = 657
# A headless window can't be as narrow as a phone, so the report is in a frame.
FRAME = """<iframe src="run/page.html" width="%d" height="50000" frameborder="0" onload="
  const page = this.contentDocument, all = (what) => [...page.querySelectorAll(what)];
  const box = (one) => one.getBoundingClientRect();
  const size = (t) => parseFloat(getComputedStyle(t).fontSize) * t.ownerSVGElement.getScreenCTM().a;
  const isCut = (t) => box(t).left < box(t.ownerSVGElement).left - 1
    || box(t).right > box(t.ownerSVGElement).right + 1;
  all('details').forEach((one) => one.open = true);
  document.title = JSON.stringify({
    width: page.documentElement.scrollWidth,
    verdicts: Math.max(...all('td.verdict').map((cell) => box(cell).right)),
    rows: [...new Set(all('tr').map((row) => getComputedStyle(row).display))],
    smallest: Math.min(...all('svg text').map(size)),
    cut: all('svg text').filter(isCut).map((t) => t.textContent),
  });
"></iframe>"""


def chromium(folder, *arguments):
    argv = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={folder}/profile"]
    argv += ["--allow-file-access-from-files", "--host-resolver-rules=MAP * ~NOTFOUND", *arguments]
    return subprocess.run(argv, capture_output=True, text=True, check=True, timeout=300).stdout


def laid_out(folder, width, is_printed=False):
    page = (folder / "run/report.html").read_text()
    if is_printed:
        page = page.replace("@media screen", "@media speech").replace("@media print", "@media all")
    write(folder, page, "run/page.html")
    frame = write(folder, FRAME % width, "frame.html")
    return json.loads(
        lxml.html.fromstring(chromium(folder, "--dump-dom", frame)).findtext(".//title")
    )


@pytest.mark.parametrize("scenario", ["storage-matrix", "proxmox-qd1"])
def test_a_large_report_fits_a_phone_and_a_page(tmp_path, scenario):
    rng = random.Random(1)

    def system(trial, window):
        latency = 1e-4 * random.Random(f"{trial.variant}{window.point}").uniform(1, 2)
        latency *= rng.gauss(1, 0.02)
        return {"latency_mean": latency, "iops": 1 / latency, "latency_p99": 3 * latency}

    options = ("--scale", "standard", "--set", "run.unavailable=skip", "--tune-host")
    with simulated_hosts(system, facts=machine()):
        commands.run("run", scenario, *options, "--out", tmp_path / "run")
    phone = laid_out(tmp_path, 390)
    assert phone["width"] <= 390 and phone["verdicts"] <= 390 and phone["rows"] == ["table-row"]
    assert phone["smallest"] >= 10 and phone["cut"] == []
    paper = laid_out(tmp_path, PAPER, is_printed=True)
    assert paper["width"] <= PAPER and paper["smallest"] >= 8
    chromium(tmp_path, f"--print-to-pdf={tmp_path}/report.pdf", tmp_path / "run/report.html")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) > 3
