"""A change to a lock file as the packages, versions and sources that differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from app.source.diff.compare import Line
from app.source.diff.hunks import Row
from app.source.formats import packages
from app.source.formats.packages import Package
from app.source.secrets.masking import mask


def differences(before: str, after: str) -> tuple[list[list[Row]], str] | None:
    """The rows of each package that differs, and the source that they leave unsaid. None if there are no packages."""
    old, new = packages.parse(before), packages.parse(after)
    if len(new if after else old) == 1:
        return None
    sources = Counter(package.source for key, package in (old if before else new).items() if key)
    usual = next((source for source, count in sources.most_common(1) if count > 1), "")
    removed, added = _only_in(old, new, usual), _only_in(new, old, usual)
    for key in old.keys() & new.keys():
        was, now = old[key].checksums, new[key].checksums
        if was - now and (now - was or not now):  # a release may gain or lose a file, but not replace one or lose all
            added[new[key].name].append((new[key].line, f"{new[key].summary(usual)}: same version, other checksum"))
    return [_rows(removed[name], added[name], usual) for name in sorted(removed | added)], usual


def _only_in(side: dict[str, Package], other: dict[str, Package], usual: str) -> defaultdict[str, list[Line]]:
    """By the package's name."""
    listed = {(package.name, package.version) for key, package in side.items() if key not in other}
    found: defaultdict[str, list[Line]] = defaultdict(list)
    for key, package in side.items():
        lines = _details(package, other[key], listed) if key in other else [(package.line, package.summary(usual))]
        for line in lines:
            found[package.name].append(line)
    return found


def _details(package: Package, other: Package, listed: set[tuple[str, str]]) -> Iterator[Line]:
    """What else differs in a package that stays. That it follows another to a listed version goes without saying."""
    for text, number in package.details.items():
        link = re.match(r"(\S+?):? ([\w.+-]+)", text)
        if text not in other.details and not (link and link.groups() in listed):
            yield number, f"{package.heading} {package.version}: {text}".lstrip(" :")


def _rows(removed: list[Line], added: list[Line], usual: str) -> list[Row]:
    first = min(added)[0] if added else 0
    rows = [Row("-", number, first, text, b"") for number, text in sorted(removed)]
    rows += [Row("+", 0, number, text, b"") for number, text in sorted(added)]
    return [row._replace(text=mask(row.text), digest=f"{row.mark}{row.text} {usual}".encode()) for row in rows]
