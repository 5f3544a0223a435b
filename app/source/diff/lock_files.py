"""A change to a lock file as the packages and values that differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from app.source.diff.compare import Line
from app.source.diff.hunks import Row
from app.source.formats import packages
from app.source.formats.packages import Package
from app.source.formats.text import stretches
from app.source.secrets.masking import mask
from app.store.yaml_text import InvalidYaml

Packages = dict[tuple[str, str], Package]
_LINK = re.compile(r'(?:\(snapshot\) )?(?:optionalD|d)ependencies(?:: "| )([\w@./-]+)(?:: "| )([\w.+-]+)"')


def differences(path: str, before: str, after: str) -> tuple[list[list[Row]], str] | None:
    """The rows of each package that differs, and the usual values that they leave unsaid. None if not understood."""
    try:
        old, new = packages.parse(path, before), packages.parse(path, after)
    except (ValueError, RecursionError, InvalidYaml):
        return None
    if len(new if after else old) == 1:
        return None
    known = (old if before else new).values()
    counts = Counter(text for package in known for text in package.notable if len(text) < 200)
    usual = [text for text, count in counts.most_common(5) if count > max(len(known) / 2, 1)]
    removed, added, unsaid = _only_in(old, new, None), _only_in(new, old, usual), ", ".join(usual)
    return [_rows(removed[name], added[name], unsaid) for name in sorted(removed | added)], unsaid


def _only_in(side: Packages, other: Packages, usual: list[str] | None) -> defaultdict[str, list[Line]]:
    """By the package's name. With no `usual`, a package that the other side lacks is only named."""
    listed = {(package.name, package.version) for key, package in side.items() if key not in other}
    releases = {(package.name, package.version): package for package in other.values()}
    found: defaultdict[str, list[Line]] = defaultdict(list)
    for key, package in side.items():
        same = other.get(key) or releases.get((package.name, package.version))
        if key not in other:
            notes = _unusual(package, usual) if usual is not None and not same else []
            found[package.name].append((package.line, ", ".join([" ".join(key), *notes])))
        for line in _changed_values(package, same, listed) if same else ():
            found[package.name].append(line)
    return found


def _unusual(package: Package, usual: list[str]) -> list[str]:
    labels = {text.partition(": ")[0] for text in package.notable}
    lacking = [f"no {label}" for text in usual if (label := text.partition(": ")[0]) not in labels]
    return [text for text in package.notable if text not in usual] + lacking


def _changed_values(package: Package, other: Package, listed: set[tuple[str, str]]) -> Iterator[Line]:
    """What differs in a release that stays. That it follows another to a listed version goes without saying."""
    for text, number in package.values.items():
        if text not in other.values and not ((link := _LINK.fullmatch(text)) and link.groups() in listed):
            yield number, f"{package.heading[:200]} {package.version[:100]}: {text}".removeprefix(" : ")


def _rows(removed: list[Line], added: list[Line], usual: str) -> list[Row]:
    first = min(added)[0] if added else 0
    rows = [Row("-", number, first, text, b"") for number, text in sorted(removed)]
    rows += [Row("+", 0, number, text, b"") for number, text in sorted(added)]
    shown = mask("\n".join(row.text for row in rows)).split("\n")
    return [
        row._replace(text=stretch, digest=f"{row.mark}{stretch} {usual}".encode())
        for row, text in zip(rows, shown, strict=True)
        for stretch in stretches(text)
    ]
