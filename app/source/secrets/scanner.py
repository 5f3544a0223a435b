"""Kingfisher's rules for the credentials that some 300 services issue, run by RE2.

Only the rules are taken from Kingfisher. Its own engine would hold 45 MB in this process, and take seconds to start.
"""

import json
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

_LIST_RULES = ("rules", "list", "--no-update-check", "--quiet", "--format=json")
# Most rules want a quote or a space after the value, but in a URL, a call or a tag it ends otherwise.
_NARROW_END, _ANY_END = r"""(?:\\?['"\x60]|[\s;]|\\[nr]|$)""", r"(?:[^\w+-]|$)"
# These match what is no secret, a whole address, or (Alibaba's) any value whose name ends in "key".
_LEFT_OUT = re.compile("client-id|-pub(lic)?-key|-uri$|connection-string$|alibaba")
_RULE_BYTES = 2**19  # RE2 keeps a cache for each rule, which would otherwise grow to 8 MB
_loading = threading.Lock()


@dataclass(frozen=True)
class Hit:
    start: int
    end: int
    kind: str
    by_shape: bool  # the value itself says what it is, and Kingfisher is sure of the rule


def scan(text: bytes) -> Iterator[Hit]:
    with _loading:
        screen, rules = _load()
    for index in screen.Match(text, potential=True) or ():  # confirming them here would run each rule twice
        kind, is_sure = rules[index]
        for match in screen.re(index).finditer(text):
            start, end = match.span(match.lastindex or 0)
            if end - start < 8:  # the group was only a part of the value
                start, end = match.span()
            yield Hit(start, end, kind, by_shape=is_sure and start == match.start())


@cache
def _load() -> tuple[Any, list[tuple[str, bool]]]:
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
