"""What plugins and programs may rely on stays, and is described."""

import json

import pytest

from tests.golden import GOLDEN, need_golden
from tests.signatures import MODULES, as_text, breaks, signatures
from tools import public_api


def test_nothing_that_was_released_has_changed():
    now = signatures()
    assert breaks(json.loads((GOLDEN / "signatures.json").read_text()), now) == []
    need_golden("signatures.json", as_text(now))


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        (["a", "b=", "*, c="], False),
        (["a=", "b=", "d=", "*, c=", "*, e="], False),
        (["a", "b", "*, c="], True),
        (["a", "d=", "b=", "*, c="], True),
        (["a", "renamed=", "*, c="], True),
        (["a", "b="], True),
        (["a", "b=", "*, c=", "*, d"], True),
        (None, True),
    ],
)
def test_a_changed_signature_is_noticed(new, is_break):
    assert bool(breaks({"f": ["a", "b=", "*, c="]}, {"f": new})) == is_break


def test_a_lost_name_and_a_new_duty_are_noticed():
    old = {"A.field": None, "A requires": ["apply"]}
    assert breaks(old, {"A requires": ["apply", "undo"]}) == list(old)


def test_every_public_name_has_a_docstring():
    assert public_api.MODULES == MODULES
    lacking = []
    for module in MODULES:
        for thing in public_api.exported(module):
            code = [m for m in public_api.members(thing) if m.is_function or "property" in m.labels]
            lacking += [one.path for one in (thing, *code) if not one.docstring]
    assert lacking == []
