"""What plugins and programs may rely on is described."""

from tools import public_api


def test_every_public_name_has_a_docstring():
    lacking = []
    for module in public_api.MODULES:
        for thing in public_api.exported(module):
            code = [m for m in public_api.members(thing) if m.is_function or "property" in m.labels]
            lacking += [one.path for one in (thing, *code) if not one.docstring]
    assert lacking == []
