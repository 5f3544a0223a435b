"""Real git repositories for tests."""

import os
import subprocess
from pathlib import Path

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "Author",
    "GIT_AUTHOR_EMAIL": "author@example.com",
    "GIT_COMMITTER_NAME": "Author",
    "GIT_COMMITTER_EMAIL": "author@example.com",
}


class Repo:
    """Opens the repository at `path`, or makes one there."""

    def __init__(self, path, bare=True):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        if not (self.path / "HEAD").exists() and not (self.path / ".git").exists():
            self.git("init", "--quiet", "--template=", "--initial-branch=main", *["--bare"] * bare)

    def git(self, *args, input=b""):
        done = subprocess.run(["git", *args], cwd=self.path, env=ENVIRONMENT, input=input, capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout.decode(errors="replace").strip()

    def commit(self, parent, files, message=""):
        """A file is its content, (mode, content), or None to delete it. A submodule's content is a sha.

        No branch moves. The same arguments give the same sha.
        """
        ref = b"refs/made/" + os.urandom(8).hex().encode()
        script = [b"commit %s\nmark :1\ncommitter Author <author@example.com> 1700000000 +0000\n" % ref, _data(message)]
        if parent:
            script.append(b"from %s\n" % parent.encode())
        for path, file in files.items():
            name = b'"%s"' % b"".join(b"\\%03o" % byte for byte in _bytes(path))
            mode, content = file if isinstance(file, tuple) else ("100644", file)
            mode = _bytes(mode if not isinstance(mode, int) else f"{mode:o}" if mode < 100000 else str(mode))
            if content is None:
                script.append(b"D %s\n" % name)
            elif mode == b"160000":
                script.append(b"M 160000 %s %s\n" % (_bytes(content), name))
            else:
                script.append(b"M %s inline %s\n%s" % (mode, name, _data(content)))
        return self.git("fast-import", "--quiet", input=b"".join(script) + b"\nget-mark :1\n")


def _bytes(value):
    return value if isinstance(value, bytes) else value.encode(errors="surrogateescape")


def _data(value):
    return b"data %d\n%s\n" % (len(_bytes(value)), _bytes(value))
