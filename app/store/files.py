"""Atomic writes to files, file locks, and a temporary folder for each process."""

import contextlib
import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO


@contextlib.contextmanager
def whole(file: Path) -> Iterator[IO[bytes]]:
    """Writes a file atomically and durably when the block ends. Only its owner can read it."""
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as draft:
            yield draft
            draft.flush()
            os.fsync(descriptor)
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)
    folder = os.open(file.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


@contextlib.contextmanager
def own_temporary_folder() -> Iterator[None]:
    """Keeps this process's temporary files in one locked folder, and deletes the folders of those that were killed."""
    shared = tempfile.gettempdir()
    for other in Path(shared).glob("quorum-*.run"):
        with contextlib.suppress(OSError), _opened(other) as descriptor:  # it is another user's, or is gone
            if try_lock(descriptor, fcntl.LOCK_EX):
                _delete(other)
    folder = Path(tempfile.mkdtemp(prefix="quorum-"))
    folder.chmod(0o711)  # under root, the sandbox has another user
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        folder = folder.rename(f"{folder}.run")  # only now can another process find it
        tempfile.tempdir = str(folder)
        try:
            yield
        finally:
            tempfile.tempdir = shared
            _delete(folder)


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _delete(folder: Path) -> None:
    """Python's rmtree fails on very deep folders. `command -p` finds rm whatever the PATH is."""
    subprocess.run(["/bin/sh", "-c", 'command -p rm -rf "$0"', folder])


def try_lock(file: IO[str] | int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
