"""Finding credentials in text, and hiding them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MASK = "[redacted:"

# Each pattern opens with a literal, which `re` scans for quickly, and none can backtrack far.
_ISSUED = {
    "GitHub token": (r"gh[pousr]_[A-Za-z0-9]{30,}+", r"github_pat_\w{40,}+"),
    "GitHub installation token": (r"ghs_\d{1,12}_[\w.-]{30,}+",),
    "GitLab token": (r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}+",),
    "AWS access key": (r"A[KS]IA[A-Z0-9]{16}\b",),
    "model API key": (r"sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{32,}+|[A-Za-z0-9]{32,}+)", r"gsk_[A-Za-z0-9]{48,}+"),
    "Stripe key": (r"sk_live_[A-Za-z0-9]{20,}+", r"rk_live_[A-Za-z0-9]{20,}+", r"whsec_[A-Za-z0-9]{32,}+"),
    "Slack token": (r"xox[abeprs]-\d[A-Za-z0-9-]{20,}+", r"xapp-\d-[A-Za-z0-9-]{20,}+"),
    "Slack webhook": (r"hooks\.slack\.com/services/T\w{6,12}/B\w{6,12}/\w{20,}+",),
    "Google client secret": (r"GOCSPX-[\w-]{28}",),
    "npm token": (r"npm_[A-Za-z0-9]{36}\b",),
    "PyPI token": (r"pypi-AgE[\w-]{50,}+",),
    "Hugging Face token": (r"hf_[A-Za-z0-9]{34}\b",),
    "SendGrid key": (r"SG\.[\w-]{22}\.[\w-]{43}",),
    "Shopify token": (r"shp(?:at|ca|pa|ss)_[a-f0-9]{32}",),
    "DigitalOcean token": (r"do[opr]_v1_[a-f0-9]{64}",),
    "Docker token": (r"dckr_pat_[\w-]{27,}+",),
    "Azure storage key": (r"AccountKey=([A-Za-z0-9+/]{86}==)",),
    "age key": (r"AGE-SECRET-KEY-1[A-Z0-9]{58}",),
}
# These are hidden too, but are often public or made up.
_SUSPECTED = {
    "Google API key": (r"AIza[\w-]{35}",),
    "signed token": (r"eyJ(?<![\w-]...)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{16,}+",),
    "password": (r"://[^\s:/@]{0,100}+:([^\s:/@'\"$%{}<>()\[\]*\\]{8,200}+)@",),
    "authorization": (r"Bearer ([\w.~+/=-]{24,}+)", r"Basic ([A-Za-z0-9+/]{24,}+=*)"),
}
_RULES = [
    (kind, re.compile(pattern, re.ASCII), rules is _ISSUED)
    for rules in (_ISSUED, _SUSPECTED)
    for kind, patterns in rules.items()
    for pattern in patterns
]
_VALUE = (
    r"""["']?[ \t]{0,20}+(?::=|=>|[=:])[ \t]{0,20}+(?:["']([\w+/=.~!@#^&*-]{16,200}+)["']|([\w+/=-]{20,200}+)(?!\S))"""
)
_ASSIGNED = [re.compile(name + _VALUE) for name in ("secret", "passw(?:or)?d", "token", "key")]
_KEY_NAME = re.compile(r"(api|access|secret|private|master|signing|auth)[_-]?$")
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_BASE64 = re.compile(r"\\[nr]|([A-Za-z0-9+/][A-Za-z0-9+/=]++)")
_KEY_GAP = 80  # between two lines of a key there is only quoting, indentation or a header
# A line from the middle of a key, as a diff or a search shows it.
_KEY_LINE = re.compile(r"""\n[ \t"'+-]{0,40}?([A-Za-z0-9+/]{64,76}+)(?=(?:\\n)?["' +,\\\r]{0,6}$)""", re.MULTILINE)
_MADE_UP = re.compile(r"example|sample|dummy|fake|placeholder|your|test|xxxxx|00000|12345|abcde", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Secret:
    start: int
    end: int
    kind: str
    certain: bool


def mask(text: str) -> str:
    """The text with each credential replaced by a mark that names its kind. Line numbers do not change."""
    parts, position = [], 0
    for secret in find(text):
        parts += [text[position : secret.start], f"{MASK} {secret.kind}]"]
        position = secret.end
    return "".join([*parts, text[position:]])


def find(text: str) -> list[Secret]:
    """In order, with no overlaps. None spans two lines."""
    found: list[Secret] = []
    for secret in sorted(_candidates(text), key=lambda secret: (secret.start, -secret.end)):
        if not found or secret.start >= found[-1].end:
            found.append(secret)
        elif secret.end > (last := found[-1]).end:
            found[-1] = Secret(last.start, secret.end, last.kind, last.certain)
    return found


def _candidates(text: str) -> Iterator[Secret]:
    yield from _private_keys(text)
    for kind, pattern, issued in _RULES:
        for match in pattern.finditer(text):
            start, end = match.span(match.lastindex or 0)
            value, before = text[start:end], text[max(match.start() - 2, 0) : match.start()]
            if issued and not (before[-1:].isalpha() and before[0] not in "\\%"):  # not the end of "task-", say
                yield Secret(start, end, kind, len(set(value)) > 9 and not _MADE_UP.search(value))
            elif not issued and re.search(r"\d|[a-z][A-Z]", value):
                yield Secret(start, end, kind, False)
    lowered = text.encode("ascii", "replace").lower().decode()  # unlike str.lower, this keeps every offset
    for match in (match for pattern in _ASSIGNED for match in pattern.finditer(lowered)):
        start, end = match.span(match.lastindex or 0)
        is_plain_key = match[0].startswith("key") and not _KEY_NAME.search(lowered, match.start() - 8, match.start())
        if not is_plain_key and _looks_random(text[start:end]):
            yield Secret(start, end, "secret", False)
    for match in _KEY_LINE.finditer("\n" + text):
        if _looks_random(match[1]) and not re.fullmatch("[0-9a-fA-F]+", match[1]):
            yield Secret(match.start(1) - 1, match.end(1) - 1, "base64", False)


def _private_keys(text: str) -> Iterator[Secret]:
    edges = list(_KEY_EDGE.finditer(text))
    for index, edge in enumerate(edges):
        if edge[1] == "END":
            continue
        ended = index + 1 < len(edges)
        position, stop, begun = edge.end(), edges[index + 1].start() if ended else len(text), False
        for match in _BASE64.finditer(text, position, stop):
            if match.start() - position > _KEY_GAP * (1 if begun else 3):
                break
            if not match[1]:
                continue
            is_full = len(match[1]) >= 40 and len(set(match[1])) > 12
            if is_full or (begun and ended and stop - match.end() < _KEY_GAP):
                yield Secret(*match.span(1), "private key", True)
                position, begun = match.end(), True
                ended &= is_full  # only the last line is short, and no more than that may be hidden from review


def _looks_random(value: str) -> bool:
    """Generated values keep switching between digits, capitals and small letters. Names and words do not."""
    runs = len(re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]+", value))
    return runs >= 0.3 * len(value) and any(map(str.isdigit, value))
