"""What is kept of a set-up. Any of the base's own code among it would be loaded in place of a pull request's.

The set-up wrote these folders, so no link in them is ever followed outside the sandbox.
"""

import glob
import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from app.source.git.objects import MAX_FILE_BYTES, SUBMODULE, Entry, folders_above
from app.source.git.programs import decode_path, encode_path

PACKAGE_FOLDERS = ("node_modules", "vendor", "site-packages")
# Nothing that is built, such as dist. Built folders can have these names in them, so they count only in tracked ones.
KEPT = (*PACKAGE_FOLDERS, "*.egg-info", "_version.py", "version.py", "__version__.py")
SIGNS = ("pyvenv.cfg", "conda-meta", "*.dist-info", ".git")  # in a folder of dependencies, whatever it is called
NODE_CACHES = (".cache", ".vite", ".vite-temp")  # test runners insist on writing these


def as_text(path: str | Path) -> str:
    """As a commit's paths are written, which can be stored even if they are not UTF-8."""
    return decode_path(os.fsencode(path))


def on_disk(path: str) -> str:
    return os.fsdecode(encode_path(path))


def keep(source: Path, kept: Path, files: Mapping[str, Entry]) -> tuple[list[str], list[str]]:
    """Moves the dependencies out of a copy of the commit. Gives their paths, and those of whatever else is new."""
    tracked = with_folders(files)
    places, others = [], []
    for folder, folders, names in os.walk(source):
        if Path(folder) == source and ".git" in folders:
            folders.remove(".git")
        for path in (Path(folder, name) for name in folders + names):
            if (place := as_text(relative := path.relative_to(source))) in tracked or path.is_symlink():
                continue
            outermost = path.parent == source or place.rpartition("/")[0] in tracked
            named = any(map(path.match, KEPT)) or path.parent.name in PACKAGE_FOLDERS
            if (outermost and named) or path.name == "node_modules" or _has_any(path, SIGNS):
                (kept / relative).parent.mkdir(parents=True, exist_ok=True)
                path.rename(kept / relative)  # the walk passes over a folder that is gone
                places.append(place)
            elif outermost:
                others.append(place)
    for modules in (kept / on_disk(place) for place in places if Path(place).name == "node_modules"):
        for name in NODE_CACHES if modules.is_dir() else ():
            _replace_with_link(modules / name, "/tmp")
    return places, others


def link_copies(top: Path, files: Mapping[str, Entry]) -> None:
    """A package that was copied from the repository, as by `pip install .`, becomes a link to its place in /src."""
    by_content: dict[str, list[PurePosixPath]] = defaultdict(list)
    for name, entry in files.items():
        by_content[entry.oid].append(PurePosixPath("/src", on_disk(name)))
    for holder, package, samples in list(_packages(top)):
        imported = package.relative_to(holder or package.parent).parts
        if not (origin := _origin(package, imported, samples, by_content)):
            continue
        _replace_with_link(package, str(origin))
        # Python would take a lone module's bytecode for that of a source of the same size and second.
        if not (cache := package.with_name("__pycache__")).is_symlink():
            for compiled in cache.glob(f"{glob.escape(package.stem)}.*.pyc"):
                _replace_with_link(compiled, os.devnull)
        if holder and _ends_with(origin, imported):
            _add_to_path(holder, origin.parents[len(imported) - 1])


def _origin(
    package: Path, imported: tuple[str, ...], samples: list[Path], by_content: Mapping[str, list[PurePosixPath]]
) -> PurePosixPath | None:
    """The place in the commit that has the package's largest file, and of several, the one that is named alike."""
    largest = max(samples, key=lambda sample: sample.stat().st_size)
    copies, within = by_content.get(_blob_id(largest), []), largest.relative_to(package).parts
    origins = [[path, *path.parents][len(within)] for path in copies if not within or _ends_with(path, within)]
    # A folder can be installed under another name, but an empty file or one vendored module does not show that it was.
    is_copy = (
        origins and within and largest.read_bytes().strip() and all(_blob_id(each) in by_content for each in samples)
    )
    others = origins if is_copy else []
    return next(iter([*(origin for origin in origins if _ends_with(origin, imported)), *others]), None)


def _blob_id(file: Path) -> str:
    data = file.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def _ends_with(path: PurePosixPath, names: tuple[str, ...]) -> bool:
    return path.parts[2:][-len(names) :] == names


def _add_to_path(site_packages: Path, folder: PurePosixPath) -> None:
    """So that a module which a commit adds beside the installed ones is found too."""
    file = site_packages / f"quorum-{hashlib.sha1(os.fsencode(folder)).hexdigest()[:8]}.pth"
    if not os.path.lexists(file):
        file.write_bytes(os.fsencode(folder) + b"\n")


def package_folders(top: Path) -> list[str]:
    """Where the dependencies' source is, from `top`, the outermost first."""
    found = []
    for folder, folders, _ in os.walk(top):
        if Path(folder).name in PACKAGE_FOLDERS or folder.endswith("/pkg/mod"):
            found.append(Path(folder).relative_to(top).as_posix())
            folders.clear()
    return sorted(found, key=len)


def with_folders(files: Mapping[str, Entry]) -> set[str]:
    """A submodule is not among them, since its files are not the commit's."""
    own = [path for path, entry in files.items() if entry.mode != SUBMODULE]
    return {*own, *(folder.removesuffix("/") for folder in folders_above(files))}


def _has_any(folder: Path, patterns: Sequence[str]) -> bool:
    return folder.is_dir() and any(each.match(pattern) for each in folder.iterdir() for pattern in patterns)


def _packages(top: Path) -> Iterator[tuple[Path | None, Path, list[Path]]]:
    """Each installed package, inner ones first: the folder that Python imports it from, itself, and its own files."""
    for folder, _, _ in os.walk(top, topdown=False):
        here = Path(folder)
        if "node_modules" in here.relative_to(top).parts[-3:-1] and _is_small_file(manifest := here / "package.json"):
            if b'"name"' in manifest.read_bytes():  # one without only says how to load a folder
                yield None, here, [manifest]
        elif here.name == "site-packages" or _has_any(here, ["*.dist-info"]):
            for package in _python_packages(here):
                modules = [
                    each for each in (package, *package.rglob("*")) if each.suffix == ".py" and _is_small_file(each)
                ]
                if written := [each for each in modules if each.name != "_version.py"]:
                    yield here, package, written


def _python_packages(folder: Path) -> Iterator[Path]:
    """A folder with no module of its own is a namespace, whose parts can come from different places."""
    for each in (each for each in folder.iterdir() if not each.is_symlink()):
        is_namespace = each.is_dir() and not _has_any(each, ["*.py"])
        yield from _python_packages(each) if is_namespace else [each]


def _is_small_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_FILE_BYTES


def _replace_with_link(path: Path, target: str) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    path.symlink_to(target)
