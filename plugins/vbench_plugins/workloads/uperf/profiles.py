"""uperf profiles. Whatever one names, its traffic goes to the workload's server alone."""

import math
import re
from collections.abc import Mapping

from lxml import etree

from vbench.api import InputError, choose_from
from vbench_plugins.workloads.shapes import Shape

Element = etree._Element
# The parser reads the warm-up back from the name, which uperf prints.
NAME = "vbench-warmup-"
FLOWOPS = ("connect", "accept", "disconnect", "read", "write", "send", "recv", "nop", "think")
ATTRIBUTES = {
    "profile": ("name",),
    "group": ("nthreads", "nprocs"),
    "transaction": ("iterations", "duration", "rate"),
    "flowop": ("type", "options"),
}
SECONDS = {"": 1, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def of_shape(shape: Shape, processes: bool) -> Element:
    if shape.shape == "rr":
        loop = [("write", f"size={shape.request}"), ("read", f"size={shape.response}")]
    else:
        loop = [("read" if shape.reverse else "write", f"size={shape.message}")]
    connect = "remotehost= protocol=tcp" + " tcp_nodelay" * (shape.shape == "rr")
    profile = etree.Element("profile")
    count = {"nprocs" if processes else "nthreads": str(shape.connections)}
    group = etree.SubElement(profile, "group", count)
    for length, flowops in (
        ({"iterations": "1"}, [("connect", connect)]),
        ({"duration": "1"}, loop),
        ({"iterations": "1"}, [("disconnect", "")]),
    ):
        transaction = etree.SubElement(group, "transaction", length)
        for kind, options in flowops:
            etree.SubElement(transaction, "flowop", type=kind, options=options)
    return profile


def read(text: str, variables: Mapping[str, str | int]) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        # The text is decoded already, whatever its declaration says.
        profile = etree.fromstring(re.sub(r"<\?xml.*?\?>", "", text, count=1).encode(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"it is not XML: {error.msg}", "Check the file.") from None
    for element in profile.iter():
        place, tag = f"line {element.sourceline}", str(element.tag)
        if tag not in ATTRIBUTES:
            raise InputError(f"{place}: uperf has no <{tag}>", choose_from(tag, ATTRIBUTES))
        for name, value in element.items():
            if name not in ATTRIBUTES[tag]:
                hint = choose_from(str(name), ATTRIBUTES[tag])
                raise InputError(f"{place}: <{tag}> has no `{name!s}`", hint)
            element.set(name, _filled(str(name), str(value), variables, place))
        if tag == "flowop" and element.get("type", "").lower() not in FLOWOPS:
            hint = choose_from(element.get("type", ""), FLOWOPS)
            raise InputError(f"{place}: vbench can't run the flowop `{element.get('type')}`", hint)
        if "vsock" in element.get("options", "").lower():
            raise InputError(
                f"{place}: vsock doesn't cross a scenario's network", "Use tcp or udp."
            )
    if not profile.findall("group/transaction[@duration]"):
        hint = "Give the one to measure a `duration`, which vbench then fits to the window."
        raise InputError("no transaction is timed", hint)
    return profile


def _filled(name: str, text: str, variables: Mapping[str, str | int], place: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in variables and name != "duration":
            raise InputError(f"{place}: ${match[1]} has no value", f"Set variables.{match[1]}.")
        return str(variables.get(match[1], 1))

    text = re.sub(r"\$(\w+)", value, _without_address(text))
    if re.search('["<>&$]', text):
        raise InputError(f"{place}: uperf can't read `{text}`", "Leave out quotes and brackets.")
    return _without_address(" ".join(text.split()))


def _without_address(options: str) -> str:
    options = re.sub(r"(?i)\bport\s*=\s*\S*", "", options)
    return re.sub(r"(?i)remotehost=\S*", "remotehost=", options)


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*(ms|[smh]?)", text.lower())
    if not match or not float(match[1]):
        raise InputError(f"`{text}` is not a duration", 'Write it like "30s".', ("profile",))
    return float(match[1]) * SECONDS[match[2]]


def render(profile: Element, server: str, warmup: int, measure: int, tick: int) -> str:
    """A group's timed transactions share the window as they shared the profile's own time."""
    profile.set("name", f"{NAME}{warmup}")
    for group in profile:
        timed = {one: _seconds(one.get("duration", "")) for one in group if one.get("duration")}
        for index, (transaction, seconds) in enumerate(timed.items()):
            share = math.ceil(measure * seconds / sum(timed.values()))
            transaction.set("duration", f"{share + tick + warmup * (index == 0)}s")
    for flowop in profile.iter("flowop"):
        options = str(flowop.attrib.pop("options", ""))
        if options:
            flowop.set("options", options.replace("remotehost=", f"remotehost={server}"))
    # uperf's parser needs whitespace between tags.
    etree.indent(profile)
    return '<?xml version="1.0"?>\n' + etree.tostring(profile, encoding="unicode") + "\n"
