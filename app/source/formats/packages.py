"""The packages of a lock file.

The formats agree on what matters: a package is a block of lines that holds a version, or opens with one.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_FIELD = re.compile(r"""[\s{\[]*+["']?([\w.-]++)["']?\s*+[:=]?\s*+(.*)""")
# As in pnpm's `name@1.2.3:`, and Go's `name v1.2.3 h1:…`.
_HEADLINE = re.compile(r""" {0,2}['"]?/?(@?[^\s@'"]+)[@/ ](v?\d+\.\d+\.\d[\w.+-]*+)(?:\S*:(?: \{\})?$|\S* h1:)""")
_CHECKSUM = re.compile(
    r"""(?:^|[{,])\s*+"?(integrity|checksum|shasum|(?:content-)?hash)"?[\s:=]++"?([^",}]*+)"?"""
    r"| h1:(\S+)|(?<=\.tgz)#(\w+)"
)
_NOISE = re.compile(
    r"""(?:^|[{,])\s*+"?(?:size|time|upload[-_]time|file)"? ?[:=] (?:"[^"]*+"|\d++)"""
    r"|/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}(?=/)"  # PyPI names a file's folder after its checksum
    r"|(?<=\d)(?:\((?:@[\w-]++/)?[\w.-]++@[\w.+-]++\)*+)++"  # pnpm repeats a package's peers wherever it is named
)
_COMMIT = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{28}\b")
_ARCHIVE = re.compile(r"\.(?:tgz|zip|tar\.(?:gz|bz2|xz))|-[a-z]+\d[\w.]*-\w+-[\w.]+\.whl")  # or a wheel's three tags
_PUNCTUATION = re.compile(r"""[\s"'{}\[\],]+""")
_SOURCE_KEYS = {"resolved", "resolution", "source", "sdist", "url", "reference", "resolved_reference"}
_SOURCE_PARTS = {"", "source", "dist", "wheels", "package.source"}  # elsewhere, an address is for people
_STATED_KEYS = {"specifier", "hasInstallScript"}


class _Line(NamedTuple):
    number: int
    part: str  # the key of the part of its package that holds it, if any
    text: str


@dataclass
class Package:
    heading: str = ""  # as the file has it, which may include a folder or a range of versions
    line: int = 0
    version: str = ""
    source: str = ""
    stated: str = ""
    details: dict[str, int] = field(default_factory=dict)  # its other lines, with their numbers
    checksums: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return re.sub("(?<=.)@.*", "", self.heading.rpartition("node_modules/")[2])

    def summary(self, usual_source: str = "") -> str:
        source = f"from {self.source or 'no stated source'}" if self.source != usual_source else ""
        return " ".join(filter(None, (self.heading, self.version, self.stated, source)))


def parse(text: str) -> dict[str, Package]:
    """By summary. The lines outside any package are the details of one whose summary is empty."""
    outside, blocks = _blocks(text.replace("\r", "").split("\n"))
    packages = {"": Package(details={_plain(_bare(line.text)): line.number for line in outside})}
    packages[""].details.pop("", None)
    for package in map(_package, blocks):
        if (known := packages.setdefault(package.summary(), package)) is not package:
            known.details |= package.details
            known.checksums |= package.checksums
    return packages


def _blocks(lines: list[str]) -> tuple[list[_Line], list[list[_Line]]]:
    """The lines outside any package, and those of each package."""
    parents = _parents(lines)
    starts = {index for index in parents if _HEADLINE.match(lines[index])}
    starts |= {parent for index, parent in parents.items() if parent >= 0 and _field(lines[index])[0] == "version"}
    blocks: dict[int, list[_Line]] = {-1: []}
    owners, parts = {-1: -1}, {-1: ""}
    for index, parent in parents.items():
        owners[index] = index if index in starts else owners[parent]
        is_direct = owners[index] in (index, parent, -1)
        parts[index] = "" if is_direct else parts[parent] or _field(lines[parent])[0]
        blocks.setdefault(owners[index], []).append(_Line(index + 1, parts[index], lines[index]))
    return blocks.pop(-1), list(blocks.values())


def _parents(lines: list[str]) -> dict[int, int]:
    """For each line that is not blank, the index of the line that holds it, or -1."""
    parents, unclosed = {}, list[tuple[int, int]]()
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        depth = len(line) - len(line.lstrip())
        if line.startswith("["):  # a table in TOML holds the lines below it
            depth = -1 if line.lstrip("[").startswith("package.") else -2
        while unclosed and unclosed[-1][0] >= depth:
            unclosed.pop()
        parents[index] = unclosed[-1][1] if unclosed else -1
        unclosed.append((depth, index))
    return parents


def _package(block: list[_Line]) -> Package:
    number, _, opening = block[0]
    package = Package(line=number)
    if headline := _HEADLINE.match(opening):
        package.heading, package.version = headline.groups()
    elif not opening.startswith("["):
        package.heading = _plain(opening).rstrip(" :").removeprefix("node_modules/")
    package.checksums = {"".join(found) for line in block for found in _CHECKSUM.findall(line.text)} - {""}
    sources = []
    for number, part, text in block[1:]:
        key, value = _field(text := _bare(text))
        if key == "version" and not part and not package.version:
            package.version, package.line = _plain(value), number
        elif key == "name" and not part and not package.heading:
            package.heading = _plain(value)
        elif key in _STATED_KEYS and not part:
            package.stated += f"({_plain(text)})"
        elif key in _SOURCE_KEYS and part in _SOURCE_PARTS:
            sources += [word for word in _plain(value).split() if word not in ("url", "=", "registry", "tarball:")]
        elif detail := _plain(text):
            package.details[detail] = number
    package.source = " ".join(dict.fromkeys(_general(source, package.name, package.version) for source in sources))
    return package


def _general(source: str, name: str, version: str) -> str:
    """Without what only repeats the package's name and version, so that packages of one registry have one source."""
    folder, slash, file = source.rpartition("/")
    stem, _, ending = file.partition(f"-{version}")
    if slash and _normal(stem) == _normal(name.rpartition("/")[2]) and _ARCHIVE.fullmatch(ending):
        source = f"{folder}/".replace(f"/{name}/", "/<name>/")
    return "npm" if source == f"{name}@npm:{version}" else _COMMIT.sub(r"\1", source)


def _normal(name: str) -> str:
    return re.sub("[-_.]", "-", name.lower())


def _field(line: str) -> tuple[str, str]:
    found = _FIELD.match(line)
    return (found[1], found[2]) if found else ("", "")


def _bare(line: str) -> str:
    return _NOISE.sub("", _CHECKSUM.sub("", line))


def _plain(text: str) -> str:
    return _PUNCTUATION.sub(" ", text).replace(" :", ":").strip()
