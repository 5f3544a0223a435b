"""A change to a lock file as the packages and values that differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from app.source.diff.compare import Line
from app.source.diff.hunks import Row
from app.source.formats.documents import check_growth, describe, load_lock_file, walk
from app.source.formats.text import stretches
from app.source.secrets.masking import mask
from app.store.yaml_text import InvalidYaml, Place

_LINK = re.compile(r'(?:\(snapshot\) )?(?:optionalD|d)ependencies(?:: "| )([\w@./-]+)(?:: "| )([\w.+-]+)"')
_RELEASE = re.compile(r"/?(@?[\w./~-]{1,200})[@/ ](v?\d+\.\d[\w.+-]{0,99})(/go\.mod)?")  # a key of pnpm or Go
_PEERS = re.compile(r"(\d[\w.+-]*+|/?@?[\w./-]++@\d[\w.+-]*+)(?:\(@?[\w./-]++@\w[\w.+-]*+\)*+)++")
_ARCHIVE = re.compile(r'(?:\.(?:tgz(?:#[0-9a-f]+)?|zip|tar\.(?:gz|bz2|xz))|-[a-z]++\d[\w.]*-\w+-[\w.]+\.whl)"')
_HEADLINE = re.compile(r"[!-~][ -~]{0,2000}")
# What is not worth telling of a new release, as `describe` writes it. docs/reading.md lists these kinds.
_ROUTINE = re.compile(
    r"""(?:(?:resolution\ )?integrity|checksum|dist\ shasum|(?:sdist|wheels|files)\ hash):\ "(?:sha\d+[-:])?[\w+/=]*"
      | "h1:[\w+/=]+" | (?:sdist|wheels)\ (?:size|upload[-_]time):\ .* | files\ file:\ "‹archive›"
      | (?:\S+\ )* (?:\{\}|\[\])
      | (?:description|license|authors|keywords|homepage|support|funding|time) [:\ ].*
      | (?:engines|os|cpu|libc|python-versions|requires[-_]python) [:\ ].*
      | (?:suggest|extras|peerDependenciesMeta|transitivePeerDependencies) [:\ ].*
      | (?:(?:optional-?|peer)?[dD]ependencies|requires?|require-dev|conflict) (?:\ [\w@./-]+)?
          (?:(?:\ version)?:\ "(?:npm:)?[\w\ .,*^~<>=!|+-]*" | \ markers?:\ .*)""",
    re.VERBOSE,
)


@dataclass
class Package:
    heading: str  # as the file has it, which may include a folder or a range of versions
    version: str
    line: int = 0
    values: dict[str, int] = field(default_factory=dict)  # all that the file says of it, with the lines
    notable: dict[str, None] = field(default_factory=dict)  # what is worth telling if it is new, in order

    @cached_property
    def name(self) -> str:
        return re.sub("(?<=.)[@ ].*", "", self.heading.rpartition("node_modules/")[2])


Packages = dict[tuple[str, str], Package]  # by heading and version


def differences(path: str, before: str, after: str) -> tuple[list[list[Row]], str] | None:
    """The rows of each package that differs, and the usual values that they leave unsaid. None if not understood."""
    with suppress(ValueError, RecursionError, InvalidYaml):
        return _differences(_parse(path, before), _parse(path, after), before, after)
    return None


def _differences(old: Packages, new: Packages, before: str, after: str) -> tuple[list[list[Row]], str]:
    if len(new if after else old) == 1:
        raise ValueError("it lists no packages")
    known = (old if before else new).values()
    counts = Counter(text for package in known for text in package.notable if len(text) < 200)
    usual = [text for text, count in counts.most_common(5) if count > max(len(known) / 2, 1)]
    removed, added, unsaid = _only_in(old, new, None), _only_in(new, old, usual), ", ".join(usual)
    check_growth(sum(len(text) for lines in (*removed.values(), *added.values()) for _, text in lines), before, after)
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


def _parse(path: str, text: str) -> Packages:
    """Values outside any package belong to one that has neither. Raises ValueError."""
    tool = path.rpartition("/")[2].partition(".")[0]
    packages, entries = {("", ""): Package("", "")}, Counter[tuple[str, str, str]]()
    holders = [(0, packages["", ""], "")]  # the packages around a value, each with its depth and the entry's label
    size = 0
    for place, node, line in _located(load_lock_file(path, text), text) if text else ():
        while place and len(place) <= holders[-1][0]:
            holders.pop()
        if (release := _release(tool, place, node)) and _HEADLINE.fullmatch(" ".join(release)):
            heading, version, label = release
            entries[release] += 1
            if entries[release] > 1 and place[0] != "snapshots":  # or a copy could stand in for what the first lost
                label += f"(entry {entries[release]}) "
            holders.append(
                (len(place), packages.setdefault((heading, version), Package(heading, version, line)), label)
            )
        depth, package, label = holders[-1]
        keys, value = place[depth:], _without_peers(node) if tool == "pnpm-lock" else node
        check_growth(size := size + sum(len(str(key)) for key in keys), text)
        if depth and (keys, value) in ((("name",), package.name), (("version",), package.version)):
            package.line = line
            continue
        is_leaf = not (node and isinstance(node, dict | list))
        # An entry of a package's list is compared whole, since only its place ties its parts together.
        if not depth and is_leaf:
            package.values[describe(tuple(map(str, keys)), value)] = line
        elif depth and int not in map(type, keys[:-1]) and (is_leaf or int in map(type, keys)):
            package.values[label + describe(keys, value)] = line
        if depth and is_leaf and not _ROUTINE.fullmatch(brief := _general(describe(keys, value), package)):
            package.notable[brief] = None
    return packages


def _located(data: Any, text: str) -> Iterator[tuple[Place, Any, int]]:
    """Adds the lines, which parsers do not give. Each search starts where the last ended, so the text is read once."""
    text, position, line = text.replace("\\/", "/"), 0, 1
    for place, node in walk(data):
        for word in (word for word in (*place[-1:], node) if isinstance(word, str)):
            start = re.split(r"[^\w@./:^~+=-]", word, maxsplit=1, flags=re.ASCII)[0]
            found = text.find(start, position)
            line += text.count("\n", position, max(found, 0))
            position = found + len(start) if found >= 0 else len(text)
        yield place, node, line


def _release(tool: str, place: Place, node: Any) -> tuple[str, str, str] | None:
    """If the value is a package: its heading, its version and, where a tool lists it twice, a label for this entry."""
    match tool, place, node:
        case "uv" | "poetry" | "pdm" | "Cargo", ("package", int()), {"name": str(name)}:
            return name, str(node.get("version", "")), ""
        case "composer", ("packages" | "packages-dev", int()), {"name": str(name), "version": str(version)}:
            return name if place[0] == "packages" else f"{name} (dev)", version, ""
        case "yarn", (str(key),), {"version": str(version)}:
            return key, version, ""
        case "go", (str(key),), _ if found := _RELEASE.fullmatch(key):
            return found[1], found[2], "(go.mod) " if found[3] else ""
        case "pnpm-lock", ("packages" | "snapshots", str(key)), _ if found := _RELEASE.fullmatch(_without_peers(key)):
            return found[1], found[2], "(snapshot) " if place[0] == "snapshots" else ""
        case "package-lock" | "npm-shrinkwrap", (_, str(key), *_), {"version": str(version)}:
            if place == ("packages", key) and "node_modules/" in key:
                return key.removeprefix("node_modules/") if key.startswith("node_modules/") else f"./{key}", version, ""
            if set(place[::2]) == {"dependencies"} and len(place) % 2 == 0:
                return "/node_modules/".join(map(str, place[1::2])), version, "(npm 6) "
    return None


def _without_peers(value: Any) -> Any:
    """pnpm repeats a package's peers wherever it names the package."""
    return found[1] if isinstance(value, str) and (found := _PEERS.fullmatch(value)) else value


def _general(text: str, package: Package) -> str:
    """Without what only repeats the package's name and version, so that packages of one registry have one source.

    No file can spell the placeholders, since `describe` writes only ASCII.
    """
    start = max(text.rfind("/"), text.find(': "') + 2) + 1
    stem, _, ending = text[start:].partition(f"-{package.version}")
    if _ARCHIVE.fullmatch(ending) and _normal(stem) == _normal(package.name.rpartition("/")[2]):
        folder = re.sub(r"[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/$", "", text[:start])  # PyPI names it after the checksum
        return folder.replace(f"/{package.name}/", "/‹name›/") + '‹archive›"'
    return text.replace(f'"{package.name}@npm:{package.version}"', '"‹name›@npm"')


def _normal(name: str) -> str:
    return re.sub("[-_.]", "-", name.lower())
