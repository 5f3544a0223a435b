"""A bare git repository. Commits and refs are written as files, since starting git for each would slow every test."""

import hashlib
import os
import subprocess
import uuid
import zlib

PERSON = "Writer <writer@example.com> 1704067200 +0000"


def git_environment():
    return {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


class Objects:
    def __init__(self, path):
        self.path = path
        (path / "objects").mkdir(parents=True)
        (path / "refs").mkdir()
        (path / "HEAD").write_text("ref: refs/heads/main\n")
        self._entries = {None: {}}  # of each commit: path to (mode, blob)
        self._commits = {}

    def git(self, *args):
        done = subprocess.run(["git", "--git-dir", self.path, *args], env=git_environment(), capture_output=True)
        if done.returncode:
            raise LookupError(f"git {' '.join(args)}: {(done.stderr or done.stdout).decode(errors='replace')}")
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def set_ref(self, name, sha):
        self._write(self.path / name, f"{sha}\n".encode())

    def commit(self, parent, files, message):
        """A file is text or bytes, a (mode, content) pair such as ("120000", "target"), or None to delete it."""
        entries = dict(self._entries_of(parent))
        for path, content in (files or {}).items():
            if content is None:
                del entries[path]
                continue
            mode, content = content if isinstance(content, tuple) else ("100644", content)
            entries[path] = mode, self._store("blob", content.encode() if isinstance(content, str) else content)
        sha = self.commit_tree(self._store_tree(entries), [parent] if parent else [], message)
        self._entries[sha] = entries
        return sha

    def commit_tree(self, tree, parents, message):
        rows = [f"tree {tree}", *(f"parent {sha}" for sha in parents), f"author {PERSON}", f"committer {PERSON}"]
        sha = self._store("commit", "\n".join([*rows, "", message, ""]).encode())
        self._commits[sha] = {"tree": tree, "parents": parents, "message": message}
        return sha

    def describe(self, sha):
        if sha not in self._commits:
            tree, parents, message = self.git("log", "-1", "--format=%T%n%P%n%B", sha, "--").split("\n", 2)
            self._commits[sha] = {"tree": tree, "parents": parents.split(), "message": message.strip()}
        return self._commits[sha]

    def texts(self, sha):
        """Each file of a commit, by path. No object here is ever packed."""
        blobs = {path: self.path / "objects" / blob[:2] / blob[2:] for path, (_, blob) in self._entries_of(sha).items()}
        return {path: zlib.decompress(file.read_bytes()).partition(b"\0")[2].decode() for path, file in blobs.items()}

    def _entries_of(self, sha):
        if sha not in self._entries:
            rows = (row.split("\t", 1) for row in self.git("ls-tree", "-rz", sha).split("\0") if row)
            self._entries[sha] = {path: tuple(about.split()[::2]) for about, path in rows}
        return self._entries[sha]

    def _store_tree(self, entries):
        here, folders = {}, {}
        for path, entry in entries.items():
            name, slash, rest = path.partition("/")
            if slash:
                folders.setdefault(name, {})[rest] = entry
            else:
                here[name] = entry
        # Git sorts a folder as if its name ended in a slash.
        here |= {f"{name}/": ("40000", self._store_tree(inner)) for name, inner in folders.items()}
        rows = (
            f"{mode} {name.rstrip('/')}\0".encode() + bytes.fromhex(sha) for name, (mode, sha) in sorted(here.items())
        )
        return self._store("tree", b"".join(rows))

    def _store(self, kind, content):
        data = f"{kind} {len(content)}\0".encode() + content
        sha = hashlib.sha1(data).hexdigest()
        if not (path := self.path / "objects" / sha[:2] / sha[2:]).exists():
            self._write(path, zlib.compress(data, 1))
        return sha

    def _write(self, path, data):
        """A fetch may be reading, so no file is ever seen half written."""
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := self.path / uuid.uuid4().hex).write_bytes(data)
        draft.replace(path)
