"""The manual against the code."""

import os
import re

from tests.helpers import ROOT, vbench
from tools import reference

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_references_are_current():
    assert {
        path.name: path.read_text() for path in reference.FOLDER.iterdir()
    } == reference.pages(), "run `make docs`"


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


def test_each_paper_has_its_page():
    papers = {
        path.stem for path in (ROOT / "scenarios").glob("*.toml") if "[source]" in path.read_text()
    }
    assert len(papers) == 5 and papers == {path.stem for path in (ROOT / "docs/papers").iterdir()}


def test_the_shell_completes_commands_and_scenarios():
    def complete(line):
        env = {
            "_VBENCH_COMPLETE": "complete_bash",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return vbench(env=os.environ | env).stdout.split()

    assert complete("vbench tu") == ["tune"] and complete("vbench run su") == ["suse-epyc"]
