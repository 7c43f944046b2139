"""The manual against the code."""

import os
import re

import tomli
from lxml import etree

from tests.helpers import MINIMAL, ROOT, builtin_plugins, plan, vbench
from tools import reference
from vbench.cli.views import plan as plan_view
from vbench.scenario.site import Site

TRUSTING = Site().with_every_grant(["hv"], [])
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]


def test_the_references_are_current():
    stored = {path.name: path.read_text() for path in reference.FOLDER.iterdir()}
    made = {name: text for name, text in stored.items() if text.startswith(reference.STAMP)}
    assert made == reference.pages(), "run `make docs`"


def test_the_manual_keeps_its_length():
    assert 0 < reference.written_words(ROOT / "docs") <= reference.MOST_WRITTEN_WORDS


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text()))
    pages = {
        str(page.relative_to(ROOT)) for page in PAGES if "docs" in page.parts[len(ROOT.parts) :]
    }
    assert {page for page in pages - linked if "/papers/" not in page} == set()


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ], (page, anchor)


def test_every_command_and_option_that_the_manual_names_exists():
    known = reference.pages()["commands.md"]
    for page in PAGES:
        for command, rest in re.findall(
            r"(?:^|`)vbench ((?:image |plugin )?[a-z]+)([^`#\n]*)(?:`|#|$)",
            "\n".join(re.findall(r"```sh\n.*?```|`vbench [^`]*`", page.read_text(), re.DOTALL)),
            re.MULTILINE,
        ):
            section = known.partition(f"## vbench {command}")[2].partition("\n## ")[0]
            assert section and all(
                option in section for option in re.findall(r"--(?!help)[a-z-]+", rest)
            ), (page, command, rest)


def examples(page):
    return re.findall(r"^```toml\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_every_example_is_toml_and_every_whole_scenario_plans():
    planned = 0
    for page in PAGES:
        for text in examples(page):
            tables = tomli.loads(text)
            if {"guests", "workloads"} <= tables.keys() and "files =" not in text:
                assert plan(text).trials, page
                planned += 1
    assert planned >= 5


def test_the_examples_of_tunings_do_what_the_page_says():
    variants = "[variants.plain]\n" + "".join(examples(ROOT / "docs/guides/tunings.md"))
    made = plan(MINIMAL + '[run]\nunavailable = "skip"\n' + variants, site=TRUSTING)
    all_domains = etree.fromstring(f"<all>{plan_view.domains(made, builtin_plugins())}</all>")
    assert all_domains.xpath("//disk[driver/@detect_zeroes='on']/target/@dev") == ["sda"]
    assert all_domains.xpath("//timer[@present='no']/@name") == ["hpet"]


def test_each_paper_has_its_page():
    papers = {
        path.stem for path in (ROOT / "scenarios").glob("*.toml") if "[source]" in path.read_text()
    }
    assert len(papers) == 5 and papers == {
        path.stem for path in (ROOT / "docs/guides/papers").iterdir()
    }


def test_the_shell_completes_commands_and_scenarios():
    def complete(line):
        env = {
            "_VBENCH_COMPLETE": "complete_bash",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return vbench(env=os.environ | env).stdout.split()

    assert complete("vbench tu") == ["tune"] and complete("vbench run su") == ["suse-epyc"]
