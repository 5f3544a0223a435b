"""What set-up, builds and proofs find in the sandbox: a commit in /src, a home, uv, and a minimal /etc."""

import os
import shutil
import ssl
from collections.abc import Sequence
from pathlib import Path

import uv

from app.source.git.programs import DAMAGED, git
from app.source.sandbox import bubblewrap
from app.source.sandbox.bubblewrap import USER, Options
from app.source.snapshot import Snapshot
from app.store.files import whole

HOME = "/home/sandbox"
EXPORTED = f"{HOME}/.exported"  # the variables with which set-up ended
RESTORE_VARIABLES = f"if [ -f {EXPORTED} ]; then . {EXPORTED}; fi"
# The commit has no history. The tag gives tools that ask git for a version one that is recent enough for anything.
CHECK_OUT = "cp -r /given/git /src/.git && git reset -q --hard && git tag -am version v999.0.0"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
RUNTIME_SETTINGS = ("php", "java*", "maven", "os-release", "mime.types", "protocols", "services")
TLS_SETTINGS = ("ssl/openssl.cnf", "ssl/certs/java")
PROGRAMS = ["/src/node_modules/.bin", "/src/venv/bin", "/src/.venv/bin", f"{HOME}/.local/bin", "/opt/uv"]
VARIABLES = {
    "HOME": HOME,
    "CI": "true",
    "NO_COLOR": "1",
    "VIRTUAL_ENV": "/src/.venv",
    "UV_VENV_CLEAR": "1",
    "UV_COMPILE_BYTECODE": "1",  # a proof cannot write beside the dependencies
    "UV_LINK_MODE": "copy",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_prefix": f"{HOME}/.local",
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
    "pnpm_config_verify_deps_before_run": "false",
    "YARN_NODE_LINKER": "node-modules",
    # Downloads are not kept.
    **{name: f"/tmp/{name}" for name in ("PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache", "YARN_CACHE_FOLDER")},
    **dict.fromkeys(["SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"], CERTIFICATES),
}
OFFLINE = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1"}
ETC = {
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "passwd": f"sandbox:x:{USER}:{USER}::{HOME}:/bin/sh\n",
    "group": f"sandbox:x:{USER}:\n",
}


def options(common: Path, folders: Sequence[str]) -> Options:
    """`common` is the folder that `write_common` filled."""
    postgresql = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = [*PROGRAMS, *(f"{folder}/bin" for folder in folders), *postgresql, *bubblewrap.PROGRAMS]
    options = ["--chdir", "/src", *bubblewrap.variables(VARIABLES | {"PATH": ":".join(path)})]
    options += ["--symlink", "/tmp", "/var/run/postgresql", *bubblewrap.read_only(common, "/opt/uv")]
    for name in ETC:
        options += bubblewrap.read_only(common / name, f"/etc/{name}")
    if certificates := ssl.get_default_verify_paths().cafile:
        options += ["--ro-bind-try", certificates, CERTIFICATES]
    settings = [str(found) for pattern in RUNTIME_SETTINGS + TLS_SETTINGS for found in Path("/etc").glob(pattern)]
    return options + bubblewrap.where_present(settings)


def write_common(folder: Path) -> None:
    """The files that every sandbox gets. uv is copied, since the sandbox's user may not reach where it is installed."""
    for name, text in ETC.items():
        with whole(folder / name) as file:
            file.write(text.encode())
            os.fchmod(file.fileno(), 0o644)
    for program in map(Path(uv.find_uv_bin()).with_name, ("uv", "uvx")):
        if not (copy := folder / program.name).exists() or copy.stat().st_size != program.stat().st_size:
            with whole(copy) as file, program.open("rb") as original:
                shutil.copyfileobj(original, file)
                os.fchmod(file.fileno(), 0o755)


async def write_repository(commit: Snapshot, git_dir: Path) -> None:
    """A repository with this one commit, for CHECK_OUT. Its files and links are made only inside the sandbox."""
    await commit.lend_to(git_dir)
    await git(git_dir, "pack-objects", "--revs", "--window=0", f"{git_dir}/objects/pack/pack", stdin=b"HEAD\n")
    for link_to_cache in "objects/info/alternates", DAMAGED:
        (git_dir / link_to_cache).unlink()
    (git_dir / "config").write_text("[user]\nname = sandbox\nemail = sandbox@localhost\n")
