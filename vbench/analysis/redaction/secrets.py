"""Finds what looks like a secret in text that is to be published as it was written."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# The end of a name under which a credential is given, as in PGPASSWORD and --api-key.
NAME = (
    r"(?:(?<!by)(?<!com)pass(?:word|wd|phrase)?|pwd|secret|token|psk|credentials?|auth"
    r"|(?:secret|api|access|private|licen[cs]e)[_-]?key)"
)
CREDENTIAL = "a password or a token"
# In quotes, which may be escaped; or else up to the next space.
VALUE = r"""(?:\\?"([^"\\\n]{3,200})|'([^'\n]{3,200})|([^\s"'\\,;&(){}\[\]<>]{3,200}))"""
# These have a form of their own, so that they can be told even in a program's binary.
UNMISTAKABLE = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:\s|\\n){1,9}"
    r"([\w+/=](?:[\w+/=\s\\:,.]|-(?!-)){30,20000})",
    "an access token": r"\b((?:AKIA|ASIA)[A-Z0-9]{16}\b|(?:gh[pousr]_|github_pat_|glpat-|hf_"
    r"|xox[abprs]-|sk-|AIza)(?=[\w-]{0,40}\d)[\w-]{20,250}"
    r"|eyJ[\w-]{10,2000}\.eyJ[\w-]{10,9000}\.[\w-]{10,2000}|AQ[\w+/]{36}==)",
    "a password's hash": r"(\$(?:[156y]|2[aby])\$[\w./$=]{20,200})",
}
LIKELY = {
    "a password in a URL": r"://[^\s/:@]{0,100}:([^\s/@]{1,200})@",
    CREDENTIAL: rf"""(?i:{NAME})\\?["']?[ \t]{{0,20}}[:=][ \t]{{0,20}}{VALUE}""",
    "a password in a command": rf"(?:--[\w-]{{0,30}}(?i:{NAME})|requirepass|\bsshpass -p"
    rf"|\b(?:PASSWORD|IDENTIFIED BY)(?= ')|\b(?:Bearer|Authorization: Basic)) (?!-){VALUE}"
    r"|\b(?:mysql|mariadb)\w{0,9} (?:[^\n|;]{0,200} )?-p([^\s\"';|&)]{3,200})"
    r"|\bcurl (?:[^\n|;]{0,200} )?(?:-u|--user) [\"']?[^\s:]{1,100}:([^\s\"';|&)]{3,200})"
    r"|:([^\s:\"']{3,200})\\?[\"']? ?\| ?chpasswd",
    "a random key": r"(?<![\w+/=.-])([A-Za-z0-9+/]{32,500}={0,2})(?![\w+/=.-])",
}
# A variable's name, a truth value, or what has been hidden already.
NO_SECRET = re.compile(r"(?i)\$[{(]?[a-z_]\w*[})]?|true|false|none|null|off|yes|hidden-\d+")
# Files that hold nothing but credentials, in no form that would show it.
PRIVATE_FILES = (".pgpass", ".netrc", ".htpasswd", "shadow", ".p12", ".pfx", ".keytab")


class Secret(NamedTuple):
    # Such as "a private key".
    what: str
    text: str
    start: int


def secrets_in(text: str, is_binary: bool = False) -> Iterator[Secret]:
    for what, pattern in UNMISTAKABLE.items():
        yield from (
            Secret(what, one[1].rstrip(), one.start()) for one in re.finditer(pattern, text)
        )
        # Each line of a key would be found again, as a random one.
        text = re.sub(pattern, lambda one: "\n" * len(one[0]), text)
    for what, pattern in () if is_binary else LIKELY.items():
        for match in re.finditer(pattern, text):
            value = match[match.lastindex or 0]
            if not NO_SECRET.fullmatch(value) and (what != "a random key" or _is_random(value)):
                yield Secret(what, value, match.start())


def is_credential(key: str, value: str) -> bool:
    return bool(value and re.search(f"(?i){NAME}$", key)) and not NO_SECRET.fullmatch(value)


def _is_random(text: str) -> bool:
    """A path or a name keeps to one kind of character for long, and a digest has no capitals."""
    runs = re.findall(r"[a-z]+|[A-Z]+|[0-9]+", text)
    has_all_kinds = all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return has_all_kinds and len(runs) > 0.4 * len(text)
