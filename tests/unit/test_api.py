"""What plugins and programs may rely on is described."""

import re
from collections import Counter

from tests.helpers import ROOT
from tools import public_api
from tools.api_sections import KIND_SECTIONS
from vbench.hookspecs import KINDS


def test_every_public_name_has_a_docstring():
    lacking = []
    for module in public_api.MODULES:
        for thing in public_api.exported(module):
            code = [m for m in public_api.members(thing) if m.is_function or "property" in m.labels]
            lacking += [one.path for one in (thing, *code) if not one.docstring]
    assert lacking == []


def test_each_kind_of_plugin_has_a_section_of_the_reference():
    titles = {section.title.lower() for section in KIND_SECTIONS}
    assert titles == {hook.removeprefix("vbench_") for hook in KINDS}


def test_no_two_classes_have_one_name():
    files = [*ROOT.glob("vbench/**/*.py"), *ROOT.glob("plugins/**/*.py")]
    names = Counter(n for f in files for n in re.findall(r"(?m)^class (\w+)", f.read_text()))
    assert len(names) > 300 and [name for name, count in names.items() if count > 1] == []
