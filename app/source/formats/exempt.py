"""Which files need no reading. Only built-in names and the base branch decide that."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from app.source import globs
from app.source.git.objects import folders_above, is_plain, read_files
from app.source.git.programs import decode_path, encode_path, git, scratch

Exempt = Literal[
    "ignored", "generated", "vendored", "lock file", "data", "binary", "minified", "in Git LFS", "encrypted"
]

SNIFF_BYTES = 8000

_LOCK_FILES = re.compile(
    r"(^|/)((package-lock|npm-shrinkwrap)\.json|pnpm-lock\.yaml|(yarn|uv|poetry|pdm|Cargo|composer)\.lock"
    r"|go(\.work)?\.sum)\Z"
)
_GUESSES: dict[Exempt, re.Pattern[str]] = {
    # Deep in an application, a folder named vendor is as likely to be its own code about vendors.
    "vendored": re.compile(
        r"(^|/)(node_modules|bower_components|Pods|\.yarn/releases|vendor/\w[\w.-]*\.[a-z]+)/"
        r"|(^|(^|/)(static|assets|public)/([^/]+/)?)(_?vendor|third[_-]party)/"
    ),
    "generated": re.compile(
        r"(\.min\.(js|mjs|css)|\.(js|mjs|css)\.map|_pb2(_grpc)?\.pyi?|\.pb\.(go|gw\.go|cc|h)|\.(g|freezed)\.dart)\Z"
    ),
    "lock file": re.compile(
        r"(\.(lock|lockfile)|(^|/)(packages\.lock\.json|Package\.resolved|\.terraform\.lock\.hcl|pylock[\w.-]*\.toml))\Z"
    ),
}
_ATTRIBUTES: dict[bytes, Exempt] = {b"linguist-vendored": "vendored", b"linguist-generated": "generated"}
_SOURCE = re.compile(
    r"(\.(py[iw]?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kts?|scala|groovy|gradle|swift|dart|cs|fs|vb|[ch](pp|xx)?"
    r"|cc|hh|mm?|lua|p[lm]|r|jl|exs?|erl|hs|ml|clj|zig|nix|sol|sql|(ba|z|k)?sh|ps1|bat|cmd|tf|hcl|ya?ml|toml|ini|cfg"
    r"|html?|s?css|mk|cmake|proto)|(^|/)(Dockerfile|Makefile|Jenkinsfile|Gemfile|Rakefile))\Z",
    re.IGNORECASE,
)
_DATA = re.compile(
    r"\.(csv|tsv|psv|jsonl?|ndjson|geojson|xml|svg|txt|log|dat|data|har|snap|golden|pot?|xlf|map|arff|fasta|vcf|obj)\Z",
    re.IGNORECASE,
)
# Unlike JSON or XML these hold no logic, so a new one counts as a part of its folder.
_RECORDS = re.compile(
    r"\.(csv|tsv|psv|jsonl|ndjson|geojson|log|har|snap|golden|pot?|xlf|arff|fasta|vcf)\Z", re.IGNORECASE
)
_PROSE = re.compile(r"\.(mdx?|rst|adoc|tex|txt|json|xml|ipynb|in|inc|j2|graphql|properties|config)\Z", re.IGNORECASE)
_MEDIA = re.compile(
    r"\.(png|jpe?g|gif|webp|avif|ico|bmp|tiff?|psd|pdf|ai|eps|ttf|otf|woff2?|eot|mp[34]|wav|ogg|mov|webm|"
    r"zip|t?gz|xz|7z|tar)\Z",
    re.IGNORECASE,
)
_MANIFEST = re.compile(
    r"(^|/)((package|composer|deno|manifest|[^/]*config[^/]*)\.json|pom\.xml"
    r"|(CMakeLists|requirements/[^/]+|([^/]*[-_.])?(requirements|constraints)[^/]*)\.txt)\Z"
)


def is_source(path: str) -> bool:
    """A file of this name is never exempt as binary or data, whatever it holds."""
    return bool(_SOURCE.search(path) or _MANIFEST.search(path))


def is_media(path: str) -> bool:
    """By its name, since some of these formats, such as PDF, can start with pages of text."""
    return bool(_MEDIA.search(path))


def is_data(path: str) -> bool:
    return bool(_DATA.search(path)) and not is_source(path)


def is_lock_file(path: str) -> bool:
    """Whether the file is read as a list of packages."""
    return bool(_LOCK_FILES.search(path))


def is_named_as_text(path: str) -> bool:
    return is_source(path) or is_lock_file(path) or bool(_PROSE.search(path))


class Guess(NamedTuple):
    """A reason for exemption that is inferred from a well-known name, such as vendor/."""

    reason: Exempt
    path: str  # the folder or file that the guess is about


@dataclass(frozen=True)
class Exemptions:
    ignore: Sequence[str]
    attributes: Mapping[str, Mapping[Exempt, bool]]  # by path, what the base branch sets or unsets

    def declared(self, path: str) -> Exempt | None:
        """The exemption that the `ignore` setting or .gitattributes gives the file."""
        if globs.matches(path, self.ignore):
            return "ignored"
        return next((reason for reason, applies in self.attributes.get(path, {}).items() if applies), None)

    def without_set_attributes(self) -> "Exemptions":
        """An attribute that is unset stays, since it has a file read."""
        unset = {path: {name: on for name, on in found.items() if not on} for path, found in self.attributes.items()}
        return Exemptions(self.ignore, unset)

    def guess(self, path: str) -> Guess | None:
        stated = {*self.attributes.get(path, {})}
        stated |= {"lock file", "data"} if "generated" in stated else set()  # which have no attribute of their own
        for reason, pattern in _GUESSES.items():
            if (found := pattern.search(path)) and reason not in stated:
                is_listed = reason == "lock file" and is_lock_file(path)
                return None if is_listed else Guess(reason, path[: found.end()].removesuffix("/"))
        if is_data(path) and not is_lock_file(path) and "data" not in stated:
            return Guess("data", (path.rpartition("/")[0] if _RECORDS.search(path) else "") or path)
        return None

    def reason(self, path: str) -> Exempt | None:
        """Why the file is probably not the project's own work."""
        if is_lock_file(path):
            return self.declared(path) or "lock file"
        guess = self.guess(path)
        return self.declared(path) or (guess.reason if guess and guess.reason != "data" else None)


async def load_exemptions(git_dir: Path, sha: str, paths: Collection[str], ignore: Sequence[str]) -> Exemptions:
    folders = folders_above(paths)
    files = await read_files(git_dir, sha, [f"{folder}.gitattributes" for folder in folders])
    has_attributes = any(b"linguist-" in data for data in files.values())
    return Exemptions(ignore, await _attributes(git_dir, files, paths) if has_attributes else {})


async def _attributes(git_dir: Path, files: dict[str, bytes], paths: Collection[str]) -> dict[str, dict[Exempt, bool]]:
    """Reads the attributes in a temporary working copy, since git before 2.40 cannot read them from a tree."""
    async with scratch(files) as folder:
        request = b"".join(encode_path(path) + b"\0" for path in paths if is_plain(path))
        env = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": f"{folder}/.git"}
        command: tuple[str | bytes, ...] = ("check-attr", "-z", "--stdin", *_ATTRIBUTES)
        answer = await git(git_dir.absolute(), *command, stdin=request, env=env, config={"attr.tree": ""})
    fields = answer.split(b"\0")
    found: dict[str, dict[Exempt, bool]] = {}
    for name, attribute, value in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        if value != b"unspecified":
            found.setdefault(decode_path(name), {})[_ATTRIBUTES[attribute]] = value.lower() not in (b"unset", b"false")
    return found
