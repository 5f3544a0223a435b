"""What set-up and proofs find in the sandbox: a fresh copy of a commit in /src, a home, and a minimal /etc."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.source.git.objects import SUBMODULE, Entry, entries, sizes
from app.source.git.programs import SourceError, git
from app.source.sandbox import bubblewrap
from app.source.sandbox.bubblewrap import Options
from app.source.snapshot import MAX_EXPORT_BYTES, Snapshot

HOME = "/home/sandbox"
UNPACK = "tar -xf /commit.tar -C /src"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
RUNTIME_SETTINGS = ("php", "java*", "maven", "os-release", "mime.types", "protocols", "services", "ssl/openssl.cnf")
PROGRAMS = ["/src/node_modules/.bin", "/src/.venv/bin", "/src/venv/bin", f"{HOME}/venv/bin", f"{HOME}/.local/bin"]
VARIABLES = {
    "HOME": HOME,
    "CI": "true",
    "NO_COLOR": "1",
    "VIRTUAL_ENV": f"{HOME}/venv",
    "UV_PROJECT_ENVIRONMENT": f"{HOME}/venv",
    "UV_COMPILE_BYTECODE": "1",  # a proof cannot write beside the dependencies
    "UV_LINK_MODE": "copy",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_prefix": f"{HOME}/.local",
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
    "YARN_NODE_LINKER": "node-modules",
    # Downloads are not kept.
    **{name: f"/tmp/{name}" for name in ("PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache", "YARN_CACHE_FOLDER")},
    **dict.fromkeys(["SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"], CERTIFICATES),
}


@dataclass(frozen=True)
class Packed:
    """A commit, ready for UNPACK. Its links are made only inside the sandbox."""

    files: Mapping[str, Entry]
    folder: Path

    @property
    def size(self) -> int:
        """When unpacked in memory, where a file takes whole pages."""
        return (self.folder / "commit.tar").stat().st_size + 4096 * len(self.files)

    def options(self, folders: Sequence[str]) -> Options:
        path = [*PROGRAMS, *(f"{folder}/bin" for folder in folders), *bubblewrap.PROGRAMS]
        options = ["--chdir", "/src", *bubblewrap.variables(VARIABLES | {"PATH": ":".join(path)})]
        options += bubblewrap.read_only(self.folder / "commit.tar", "/commit.tar")
        for name in _etc():
            options += bubblewrap.read_only(self.folder / name, f"/etc/{name}")
        if certificates := ssl.get_default_verify_paths().cafile:
            options += ["--ro-bind-try", certificates, CERTIFICATES]
        settings = [str(found) for pattern in RUNTIME_SETTINGS for found in Path("/etc").glob(pattern)]
        return options + bubblewrap.where_present(settings)


@contextlib.asynccontextmanager
async def packed(commit: Snapshot) -> AsyncIterator[Packed]:
    files = await entries(commit.git_dir, commit.sha)
    blobs = [entry.oid for entry in files.values() if entry.mode != SUBMODULE]
    size = await sizes(commit.git_dir, blobs)
    if sum(size[oid] for oid in blobs) > MAX_EXPORT_BYTES:
        raise SourceError(f"The commit's files are over the limit of {MAX_EXPORT_BYTES >> 30} GB.")
    async with bubblewrap.scratch(_etc() | {"commit.tar": b""}) as folder:
        # The cache has no work tree, so with this option no attribute, such as export-ignore, is obeyed.
        options = ["--worktree-attributes", "--format=tar", f"--output={folder}/commit.tar"]
        await git(commit.git_dir, "archive", *options, commit.sha)
        yield Packed(files, folder)


@contextlib.asynccontextmanager
async def both_packed(base: Snapshot, head: Snapshot) -> AsyncIterator[tuple[Packed, Packed]]:
    async with contextlib.AsyncExitStack() as stack:
        packing = [asyncio.ensure_future(stack.enter_async_context(packed(commit))) for commit in (base, head)]
        await asyncio.gather(*packing, return_exceptions=True)
        yield packing[0].result(), packing[1].result()


def _etc() -> dict[str, bytes]:
    user = bubblewrap.user()
    return {
        "hosts": b"127.0.0.1 localhost sandbox\n::1 localhost\n",
        "passwd": f"sandbox:x:{user}:{user}::{HOME}:/bin/sh\n".encode(),
        "group": f"sandbox:x:{user}:\n".encode(),
    }
