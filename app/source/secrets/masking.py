"""Finding credentials in text, and hiding them.

The rules for what some 300 services issue are Kingfisher's, run by RE2. Its own engine would hold 45 MB in this
process, and take seconds to start.
"""

import base64
import hashlib
import json
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from app.source.secrets.named import is_generated, is_password, named_values
from app.store import redaction

MASK = "[redacted:"
BREAK = "⏎"  # between the lines of a notebook's cell that the file holds on one line
PRIVATE_KEY, BASE64 = "private key", "base64"

# Kingfisher lacks some of these, and knows the others only at the exact lengths that are in use today.
_ISSUED = {
    "GitHub token": re.compile(r"gh[pousr]_(?:\d{1,12}_[\w.-]{30,}+|[A-Za-z0-9]{30,}+)|github_pat_\w{40,}+", re.ASCII),
    "AWS access key": re.compile(r"A[KS]IA[A-Z0-9]{16}\b"),
    "model API key": re.compile(r"sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{32,}+|[A-Za-z0-9]{32,}+)", re.ASCII),
    "Google client secret": re.compile(r"GOCSPX-[\w-]{28}", re.ASCII),
}
_SUSPECTED = {
    "password": re.compile(r"://[^\s:/@]{0,100}+:([^\s:/@'\"$%{}<>()\[\]*\\][^\s/@'\"{}<>()\[\]\\]{7,200}+)@"),
    "webhook secret": re.compile(r"(whsec_[A-Za-z0-9+/=]{24,}+)"),
    "RSA key": re.compile(r"(MII[A-Za-z0-9+/]{3}IBA[AD][A-Za-z0-9+/=]{100,}+)"),  # a private one, with no PEM lines
    "authorization": re.compile(r"B(?:earer|asic) ([\w.~+/=-]{20,}+)", re.ASCII),
}
_TOKEN = re.compile(r"[\w+/=.~:%|@!#-]+")  # a rule that matches a whole block must not hide the code in it
_LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")
_OFTEN_PUBLIC = re.compile("gcp api key|jwt|sdk key|project api key|browser|mapbox|client key|test")
_MADE_UP = re.compile(r"example|sample|dummy|fake|placeholder|your|test|xxxxx|00000|12345|abcde", re.IGNORECASE)
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_BASE64 = re.compile(r"\\[nr]|([A-Za-z0-9+/][A-Za-z0-9+/=]++)")
_KEY_GAP = 80  # between two lines of a key there is only quoting, indentation or a header
_PUBLIC_BASE64 = [
    re.compile(r"-----BEGIN [A-Z ]{0,9}(?:CERTIFICATE|PUBLIC KEY|SIGNATURE)[^-]{0,9}-----[^-]*+(?=-----END)"),
    re.compile(r"data:image/[\w+]{1,9};base64,[\w+/=\s]*+"),
]
_KEY_LINE = re.compile(r"""\n[ \t"'+-]{0,40}?([A-Za-z0-9+/]{64,76}+)(?=(?:\\n)?["' +,\\\r]{0,6}$)""", re.MULTILINE)
_WORDS = re.compile(rb"(?:[!-~]*+\s++){3,}+[!-~]*+")
_SECRET_NAME = re.compile(r"""(pass|pwd|secret|token|key|credential)\w{0,20}["' ]{0,3}[=:>]|password """, re.IGNORECASE)

_LIST_RULES = ("rules", "list", "--no-update-check", "--quiet", "--format=json")
# Most rules want a quote or a space after the value, but in a URL, a call or a tag it ends otherwise.
_NARROW_END, _ANY_END = r"""(?:\\?['"\x60]|[\s;]|\\[nr]|$)""", r"(?:[^\w+-]|$)"
# These match what is no secret, a whole address, or (Alibaba's) any value whose name ends in "key".
_LEFT_OUT = re.compile("client-id|-pub(lic)?-key|-uri$|connection-string$|alibaba")
_RULE_BYTES = 2**19  # RE2 keeps a cache for each rule, which would otherwise grow to 8 MB
_loading = Lock()


@dataclass(frozen=True)
class Secret:
    start: int
    end: int
    kind: str
    certain: bool = False
    whole: bool = True  # False if only a name marks it as secret: it may then be code, so its signs are shown


def mask(text: str) -> str:
    """The text with each credential replaced by a mark: its kind, and a tag that differs from value to value.

    Line numbers do not change.
    """
    return _hide(text, find(text))


def mask_tokens(text: str) -> str:
    """Masks only what a service issued. For text that holds paths, and whose code is masked already."""
    return _hide(text, _merged([*_issued(text), *_scanned(text)]))


def digest(*texts: str) -> bytes:
    """A cache's key that does not keep the texts in memory."""
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).digest()


@cached(LRUCache(5000, lambda found: len(found) + 1), lambda text: digest(text, *redaction.known()), Lock())
def find(text: str) -> list[Secret]:
    """In order, with no overlaps. None spans two lines. A review asks about each file several times."""
    # Of two that start at the same place, the one that is listed first gives the kind.
    searches = _private_keys, _issued, _scanned, _guessed, _own, _key_lines
    lines = text.replace(BREAK, "\n")
    return _merged(secret for search in searches for secret in search(lines))


def _hide(text: str, secrets: list[Secret]) -> str:
    parts, position = [], 0
    for secret in secrets:
        value = text[secret.start : secret.end]
        # One tag for the whole value: tags of short runs could be looked up in a table.
        mark = f"{MASK} {secret.kind} {redaction.tag(value)}]"
        with_signs = _LETTERS_AND_DIGITS.sub(redaction.MARK, value).replace(redaction.MARK, mark, 1)
        parts += [text[position : secret.start], mark if secret.whole else with_signs]
        position = secret.end
    return "".join([*parts, text[position:]])


def _merged(secrets: Iterable[Secret]) -> list[Secret]:
    found: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if not found or secret.start >= found[-1].end:
            found.append(secret)
        else:
            first = found[-1]
            surer = secret if secret.certain and not first.certain else first
            start, end = first.start, max(first.end, secret.end)
            whole = any(each.whole and (each.start, each.end) == (start, end) for each in (first, secret))
            found[-1] = replace(surer, start=start, end=end, whole=whole)
    return found


def _own(text: str) -> Iterator[Secret]:
    for own in redaction.known():
        if own in text and is_generated(own):  # one such as "postgres" would garble the code, and be given away
            yield from (Secret(*match.span(), "secret") for match in re.finditer(re.escape(own), text))


def _guessed(text: str) -> Iterator[Secret]:
    for kind, pattern in _SUSPECTED.items():
        for match in pattern.finditer(text):
            if is_password(match[1]) if kind == "password" else is_generated(match[1]):
                yield Secret(*match.span(1), kind, whole=kind != "password")
    for start, end in named_values(text):
        yield Secret(start, end, "secret", whole=False)


def _issued(text: str) -> Iterator[Secret]:
    for kind, pattern in _ISSUED.items():
        for match in pattern.finditer(text):
            if _starts_word(text, match.start()) and len(set(match[0])) > 9:
                yield Secret(*match.span(), kind, certain=not _MADE_UP.search(match[0]))


def _scanned(text: str) -> Iterator[Secret]:
    with _loading:
        screen, rules = _load_rules()
    data = text.encode("ascii", "replace")  # a byte for each character, so that offsets hold
    for index in screen.Match(data, potential=True) or ():  # confirming them here would run each rule twice
        kind, is_sure = rules[index]
        for match in screen.re(index).finditer(data):
            start, end = match.span(match.lastindex or 0)
            if end - start < 8:  # the group was only a part of the value
                start, end = match.span()
            value = text[start:end]
            by_shape = is_sure and start == match.start()  # the value itself says what it is
            is_random = is_generated(value) or (by_shape and len(set(value)) > 22)
            if is_random and _TOKEN.fullmatch(value) and _starts_word(text, start):
                certain = by_shape and not _OFTEN_PUBLIC.search(kind) and not _MADE_UP.search(value)
                yield Secret(start, end, kind, certain, whole=by_shape and "|" not in value)


@cache
def _load_rules() -> tuple[Any, list[tuple[str, bool]]]:
    """A filter that tries a rule only on text that holds its fixed words, and each rule's kind and sureness."""
    import kingfisher
    import re2

    listing = subprocess.run([kingfisher.get_binary_path(), *_LIST_RULES], env={}, capture_output=True, check=True)
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = _RULE_BYTES
    options.log_errors = False
    screen, rules = re2.Filter(), []
    for rule in json.loads(listing.stdout):
        if not rule["visible"] or _LEFT_OUT.search(rule["id"]):
            continue
        with suppress(re2.error):  # one rule repeats more often than RE2 allows
            screen.Add(rule["pattern"].replace(_NARROW_END, _ANY_END).encode(), options)
            name = re.sub(r"^\w+\.(secrets/)?|\.\d+$", "", rule["id"])
            rules.append((name.replace("-", " "), rule["confidence"] == "high"))
    screen.Compile()
    return screen, rules


def _starts_word(text: str, start: int) -> bool:
    """Not so the end of "task-", nor a prefix that encoded data holds by chance. What follows `\\n` or `%3D` does."""
    before = text[max(start - 40, 0) : start]
    if re.search(r"(\\[a-z]|%[0-9A-F]{2}|\[[\d;]*m)\Z", before):
        return True
    return not re.search(r"[A-Za-z]\Z|^[A-Za-z0-9+/]{39}\+\Z", before)


def _key_lines(text: str) -> Iterator[Secret]:
    """Lines that may come from the middle of a key. Encoded words could be a script, so those with no secret stay."""
    for public in _PUBLIC_BASE64:
        text = public.sub(lambda block: " " * len(block[0]), text)
    lines = {match: base64.b64decode(match[1][: len(match[1]) // 4 * 4]) for match in _KEY_LINE.finditer("\n" + text)}
    words = "".join(line.decode() for line in lines.values() if line.isascii())
    is_harmless = words and not _SECRET_NAME.search(words) and not find(words)
    for match, decoded in lines.items():
        is_words = is_harmless and _WORDS.fullmatch(decoded)
        if is_generated(match[1]) and not (is_words or re.fullmatch("(0x)?[0-9a-fA-F]+", match[1])):
            yield Secret(match.start(1) - 1, match.end(1) - 1, BASE64)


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
                yield Secret(*match.span(1), PRIVATE_KEY, certain=True)
                position, begun = match.end(), True
                ended &= is_full  # only the last line is short, and no more than that may be hidden from review
