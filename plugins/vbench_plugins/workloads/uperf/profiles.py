"""uperf profiles. Whatever one names, its traffic goes to the workload's server alone."""

import math
import re
from collections.abc import Mapping, Sequence

from lxml import etree

from vbench.api import InputError, choose_from, parse_size
from vbench_plugins.workloads.shapes import TrafficShape

Element = etree._Element
# The parser reads the warm-up, and whether there is a rate, back from the name, which uperf prints.
NAME, PACED = "vbench-warmup-", "-paced"
FLOWOPS = ("connect", "accept", "disconnect", "read", "write", "send", "recv", "nop", "think")
ATTRIBUTES = {
    "profile": ("name",),
    "group": ("nthreads", "nprocs"),
    "transaction": ("iterations", "duration", "rate"),
    "flowop": ("type", "options"),
}
MOVING = {"read", "write", "send", "recv"}
COUNTS = ("nthreads", "nprocs", "iterations", "rate")
# Not `dir`, which reads files, nor `engine`, which loads a library.
OPTIONS = (
    *("remotehost", "protocol", "conn", "size", "rsize", "count", "repeat", "batch_size", "wndsz"),
    *("timeout", "duration", "busy", "idle", "canfail", "non_blocking", "tcp_nodelay", "cc"),
    *("stack", "bblog", "encaps", "sctp_unordered", "sctp_nodelay", "sctp_rto_min", "sctp_rto_max"),
    *("sctp_rto_initial", "sctp_sack_delay", "sctp_sack_frequency", "sctp_max_burst_size"),
    *("sctp_max_fragment_size", "sctp_hb_interval", "sctp_path_mtu", "sctp_in_streams"),
    *("sctp_out_streams", "sctp_stream_id", "sctp_pr_value", "sctp_pr_policy"),
)
# uperf keeps these in arrays of a fixed size, and doesn't check that they fit.
MOST_GROUPS, MOST_OPTIONS = 1024, 50
SECONDS = {"": 1, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def of_shape(shape: TrafficShape, processes: bool) -> Element:
    if shape.shape == "rr":
        loop = [("write", f"size={shape.request}"), ("read", f"size={shape.response}")]
    else:
        loop = [("read" if shape.reverse else "write", f"size={shape.message}")]
    connect = "remotehost= protocol=tcp"
    if shape.shape == "rr":
        connect += " tcp_nodelay"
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
        given = etree.fromstring(re.sub(r"<\?xml.*?\?>", "", text, count=1).encode(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"it is not XML: {error.msg}", "Check the file.") from None
    profile = _copy(given, list(ATTRIBUTES), variables)
    if len(profile) > MOST_GROUPS:
        raise InputError(f"uperf has room for {MOST_GROUPS} groups", "Use fewer.")
    return profile


def _copy(given: Element, tags: Sequence[str], variables: Mapping[str, str | int]) -> Element:
    """Of known tags and attributes alone: uperf would also obey the text between tags."""
    place, tag = f"line {given.sourceline}", str(given.tag)
    if tag not in ATTRIBUTES:
        raise InputError(f"{place}: uperf has no <{tag}>", choose_from(tag, ATTRIBUTES))
    if not tags or tag != tags[0]:
        raise InputError(f"{place}: <{tag}> is out of place", f"Nest {', '.join(ATTRIBUTES)}.")
    element = etree.Element(tag)
    for name, value in ((str(name), str(value)) for name, value in given.items()):
        if name not in ATTRIBUTES[tag]:
            raise InputError(
                f"{place}: <{tag}> has no `{name}`", choose_from(name, ATTRIBUTES[tag])
            )
        text = _filled(name, value, variables, place)
        if name == "options":
            text = _options(text, place)
        elif name in COUNTS and not re.fullmatch(r"[0-9]{1,12}[kmgKMG]?", text):
            raise InputError(f"{place}: `{name}={text:.40}` is not a count", "Give a whole number.")
        element.set(name, text)
    kind = element.get("type", "")
    if tag == "flowop" and kind.lower() not in FLOWOPS:
        hint = choose_from(kind, FLOWOPS)
        raise InputError(f"{place}: vbench can't run the flowop `{kind}`", hint)
    element.extend(_copy(child, tags[1:], variables) for child in given)
    return element


def _filled(name: str, text: str, variables: Mapping[str, str | int], place: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in variables and name != "duration":
            raise InputError(f"{place}: ${match[1]} has no value", f"Set variables.{match[1]}.")
        return str(variables.get(match[1], 1))

    text = re.sub(r"\$(\w+)", value, _without_address(text))
    if re.search(r'["<>&$]', text) or not " ".join(text.split()).isprintable():
        raise InputError(f"{place}: uperf can't read {text!r}", "Leave out quotes and brackets.")
    return _without_address(" ".join(text.split()))


def _without_address(options: str) -> str:
    options = re.sub(r"(?i)\b(port|localhost)\s*=\s*\S*", "", options)
    return re.sub(r"(?i)remotehost=\S*", "remotehost=", options)


def _options(text: str, place: str) -> str:
    words = text.lower().split()
    if len(words) > MOST_OPTIONS:
        raise InputError(f"{place}: there are more than {MOST_OPTIONS} options", "Use fewer.")
    for word in words:
        name, _, value = word.partition("=")
        if name not in OPTIONS:
            message = f"{place}: vbench doesn't pass the option `{name:.40}` to uperf"
            raise InputError(message, choose_from(name, OPTIONS))
        if not re.fullmatch(r"[a-z0-9_.,()-]{0,40}", value):
            raise InputError(f"{place}: `{word:.60}` can't be passed to uperf", "Check the value.")
        if "vsock" in value:
            message = f"{place}: vsock doesn't cross a scenario's network"
            raise InputError(message, "Use tcp or udp.")
    return " ".join(words)


def time_counted(profile: Element) -> list[str]:
    """If no transaction is timed, those that repeat to move data become so. Returns notes."""
    if profile.findall("group/transaction[@duration]"):
        return []
    for transaction in profile.iter("transaction"):
        kinds = {flowop.get("type", "").lower() for flowop in transaction}
        count = parse_size(transaction.get("iterations", "1"))
        # One that connects just once can't be repeated.
        if kinds & MOVING and (count > 1 or kinds <= MOVING):
            transaction.attrib.pop("iterations", "")
            transaction.set("duration", str(min(max(count, 1), 10**9 - 1)))
    if not profile.findall("group/transaction[@duration]"):
        hint = "Give the one to measure a `duration`, which vbench then fits to the window."
        raise InputError("no transaction is timed", hint)
    return ["The uperf profile counts its transactions, and vbench repeats them for the window."]


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*(ms|[smh]?)", text.lower())
    if not match or not float(match[1]):
        raise InputError(f"`{text}` is not a duration", 'Write it like "30s".', ("profile",))
    return float(match[1]) * SECONDS[match[2]]


def render(profile: Element, server: str, warmup: int, measure: int, tick: int) -> str:
    """A group's timed transactions share the window as they shared the profile's own time."""
    paced = PACED if profile.findall("group/transaction[@rate]") else ""
    profile.set("name", f"{NAME}{warmup}{paced}")
    for group in profile:
        timed = {one: _seconds(one.get("duration", "")) for one in group if one.get("duration")}
        for index, (transaction, seconds) in enumerate(timed.items()):
            share = math.ceil(measure * seconds / sum(timed.values()))
            if index == 0:
                share += warmup
            transaction.set("duration", f"{share + tick}s")
    for flowop in profile.iter("flowop"):
        options = str(flowop.attrib.pop("options", ""))
        if options:
            flowop.set("options", options.replace("remotehost=", f"remotehost={server}"))
    # uperf's parser needs whitespace between tags.
    etree.indent(profile)
    return '<?xml version="1.0"?>\n' + etree.tostring(profile, encoding="unicode") + "\n"
