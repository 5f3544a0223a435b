"""A private PostgreSQL cluster in the data folder, shared by every Quorum process that uses that folder."""

import contextlib
import fcntl
import hashlib
import os
import pwd
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote

from app.store.errors import Unavailable

LONGEST_SOCKET_FOLDER = 88  # a socket's whole path must fit in about 104 bytes
OPTIONS = """
listen_addresses = ''
unix_socket_permissions = 0700
shared_buffers = 8MB
max_logical_replication_workers = 0
max_connections = 60
max_wal_size = 256MB
log_min_error_statement = panic
log_checkpoints = off
"""
# Unless it is given a threshold, glibc raises its own, and a connection keeps what its largest statement needed.
ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C", "MALLOC_TRIM_THRESHOLD_": str(128 * 1024)}


def program(name: str) -> Path:
    """Finds one of the server's programs, which Debian and Homebrew keep off the PATH."""
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    patterns = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")
    folders = [*on_path, *(folder for p in patterns for folder in sorted(Path("/").glob(p), reverse=True))]
    for folder in folders:
        if (folder / "initdb").exists():
            return folder / name
    raise Unavailable(
        "PostgreSQL's server programs are not installed. Install them (`apt-get install postgresql`, "
        "`brew install postgresql@17` or `conda install -c conda-forge postgresql`), or set QUORUM_DATABASE_URL."
    )


class Cluster:
    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self.home = data_dir / "postgres"
        self.data = self.home / "data"
        digest = hashlib.sha256(bytes(self.home)).hexdigest()[:16]
        self.sockets = self.home if len(bytes(self.home)) <= LONGEST_SOCKET_FOLDER else Path(f"/tmp/quorum-{digest}")
        self.url = f"postgresql://quorum@/postgres?host={quote(str(self.sockets))}&port=5432"
        self._in_use: int | None = None

    def start(self) -> None:
        """Creates the cluster if there is none, and starts it if it is not running."""
        self._make_folders()
        with (self.data_dir / "postgres.starting").open("w") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            if self._in_use is None:
                self._in_use = os.open(self.data_dir / "postgres.in-use", os.O_CREAT | os.O_RDWR, 0o600)
                fcntl.flock(self._in_use, fcntl.LOCK_SH)
            if not self.data.exists():
                self._initialize()
            if not self._is_listening():
                self._clear_stale_locks()
                self._run("pg_ctl", "start", "-w", "-D", self.data, "-l", self.home / "log", "-o", self._socket_option)

    def release(self) -> None:
        """Stops the server, unless another process still uses it."""
        if self._in_use is None:
            return
        with contextlib.suppress(BlockingIOError, Unavailable):
            fcntl.flock(self._in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._run("pg_ctl", "stop", "-w", "-m", "fast", "-D", self.data)
        os.close(self._in_use)
        self._in_use = None

    @property
    def _socket_option(self) -> str:
        return "-k '{}'".format(f'"{self.sockets}"'.replace("'", r"'\''"))

    @property
    def _owner(self) -> pwd.struct_passwd | None:
        """The user to run the server as if we are root, which PostgreSQL refuses."""
        if os.geteuid() != 0:
            return None
        try:
            return pwd.getpwnam("postgres")
        except KeyError:
            return pwd.getpwnam("nobody")

    def _make_folders(self) -> None:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        owner = self._owner
        if owner:
            self.data_dir.chmod(self.data_dir.stat().st_mode | 0o011)
        for folder in {self.home, self.sockets}:
            with contextlib.suppress(FileExistsError):
                folder.mkdir(mode=0o700)
                if owner:
                    os.chown(folder, owner.pw_uid, owner.pw_gid)
            if folder.lstat().st_uid != (owner.pw_uid if owner else os.geteuid()):
                raise Unavailable(f"{folder} belongs to another user. Run as that user, or change QUORUM_DATA_DIR.")

    def _initialize(self) -> None:
        # Made aside and then renamed, so that a kill halfway leaves nothing that looks like a cluster.
        draft = self.home / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        self._run("initdb", "-D", draft, "-U", "quorum", "-A", "trust", "-E", "UTF8", "--locale=C")
        with (draft / "postgresql.conf").open("a") as conf:
            conf.write(OPTIONS)
        draft.rename(self.data)

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.sockets / ".s.PGSQL.5432")) == 0

    def _clear_stale_locks(self) -> None:
        """Deletes a dead server's lock files. PostgreSQL would not, if another process now has the same id."""
        lock = self.data / "postmaster.pid"
        if lock.exists() and Path("/proc/self/cmdline").exists():
            command = Path("/proc", lock.read_text(errors="replace").partition("\n")[0], "cmdline")
            if not (command.exists() and bytes(self.data) in command.read_bytes()):
                lock.unlink()
                (self.sockets / ".s.PGSQL.5432.lock").unlink(missing_ok=True)

    def _run(self, name: str, *arguments: str | Path) -> None:
        owner = self._owner
        done = subprocess.run(
            [program(name), *arguments],
            user=owner and owner.pw_uid,
            group=owner and owner.pw_gid,
            extra_groups=[] if owner else None,
            cwd="/",
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode == 0:
            return
        cure = f"See {self.home / 'log'}."
        if owner and "Permission denied" in done.stderr:
            cure = f"As root, PostgreSQL runs as {owner.pw_name}: set QUORUM_DATA_DIR to a folder that user can reach."
        raise Unavailable(f"{name} failed: {' '.join(done.stderr.split())} {cure}")
