"""Builds XML as a tree, so that users' text stays text."""

import copy

from lxml import etree

from vbench.api import InputError

Element = etree._Element


def add(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    """Appends an element. Attributes that are None are left out."""
    given = {name: str(value) for name, value in attributes.items() if value is not None}
    element = etree.SubElement(parent, tag, given)
    if text is not None:
        element.text = str(text)
    return element


def parse(text: str) -> Element:
    parser = etree.XMLParser(remove_blank_text=True, resolve_entities=False)
    return etree.fromstring(text.encode(), parser)


def merge(target: Element, patch: Element) -> None:
    """Merges into the one element of the same name, if there is just one. Devices are added."""
    target.attrib.update(dict(patch.attrib))
    if patch.text and patch.text.strip():
        target.text = patch.text
    for child in list(patch):
        twins = target.findall(child.tag) if isinstance(child.tag, str) else []
        if len(twins) == 1 and target.tag != "devices" and not child.tag.endswith("pin"):
            merge(twins[0], child)
        else:
            target.append(child)


def patch(root: Element, fragment: Element) -> None:
    """Merges a <domain>. A <patch> is merged into, or removes, each element at its XPath."""
    if fragment.tag != "patch":
        merge(root, fragment)
        return
    path = fragment.get("path", "")
    try:
        found = root.xpath(path)
    except etree.XPathError as error:
        raise InputError(f"`{path}` is not an XPath: {error}", key=("tune",)) from None
    targets = [one for one in found if isinstance(one, Element)] if isinstance(found, list) else []
    if not targets:
        raise InputError(
            f"the domain has nothing at `{path}`", "See `vbench plan --xml`.", ("tune",)
        )
    for target in targets:
        if len(fragment):
            merge(target, copy.deepcopy(fragment[0]))
        elif (parent := target.getparent()) is not None:
            parent.remove(target)
