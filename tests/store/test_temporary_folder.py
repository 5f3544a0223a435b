import subprocess
import sys
import tempfile
from pathlib import Path

from app.store.files import own_temporary_folder

KILLED = """
import os, tempfile
from app.cli.running import run

async def work():
    tempfile.mkdtemp()
    os.kill(os.getpid(), 9)

run(work())
"""


def test_a_start_deletes_the_temporary_files_of_killed_processes_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with own_temporary_folder():
        in_use = Path(tempfile.mkdtemp())
        subprocess.run([sys.executable, "-c", KILLED], env={"TMPDIR": str(tmp_path)})
        assert in_use.exists()
    assert len(list(tmp_path.glob("*/*"))) == 1
    with own_temporary_folder():
        assert not list(tmp_path.glob("*/*"))
    assert not list(tmp_path.iterdir())
