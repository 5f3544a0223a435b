"""Where a name is defined and used."""

from pathlib import PurePosixPath

_EXTENSIONS = {
    "bash": "bash bats sh zsh",
    "c": "c",
    "cpp": "c++ cc cpp cu cxx h hh hpp hxx",
    "csharp": "cs",
    "css": "css",
    "dart": "dart",
    "elixir": "ex exs",
    "go": "go",
    "haskell": "hs",
    "hcl": "hcl tf tfvars",
    "html": "htm html",
    "java": "java",
    "javascript": "cjs js jsx mjs",
    "json": "json",
    "kotlin": "kt kts",
    "lua": "lua",
    "nix": "nix",
    "php": "php",
    "python": "py pyi",
    "ruby": "gemspec rake rb",
    "rust": "rs",
    "scala": "sbt sc scala",
    "solidity": "sol",
    "swift": "swift",
    "tsx": "tsx",
    "typescript": "cts mts ts",
    "yaml": "yaml yml",
}
_LANGUAGES = {f".{extension}": name for name, extensions in _EXTENSIONS.items() for extension in extensions.split()}


def language_of(path: str) -> str | None:
    """ast-grep's name for the file's language, if it has the grammar."""
    return _LANGUAGES.get(PurePosixPath(path).suffix.lower())
