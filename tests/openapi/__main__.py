"""scripts/check-openapi: run the tests with the GitHub fake recording, then judge the record."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from tests.fakes.github.records import TRAFFIC_VARIABLE
from tests.fakes.github.routes import ROUTES
from tests.fakes.github.routes.graphql import SCHEMA
from tests.openapi.description import Description

OPENAPI = "@octokit/openapi@24.0.0", "generated/api.github.com.json"
GRAPHQL = "@octokit/graphql-schema@16.0.0", "schema.graphql"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quorum" / "openapi"


def download(package, member):
    """One file of an npm package. Nothing is installed, so nothing of the package runs."""
    path = CACHE / package / member
    if not path.exists():
        if not shutil.which("npm"):
            sys.exit(f"Install npm, which is needed to download {package}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            if subprocess.run(["npm", "pack", "--loglevel=error", package], cwd=folder).returncode:
                sys.exit(f"npm could not download {package}.")
            with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
                (draft := Path(folder, "draft")).write_bytes(archive.extractfile(f"package/{member}").read())
            draft.replace(path)
    return path.read_text(encoding="utf-8")


def show(title, counts):
    if counts:
        print(f"\n{title}:")
        for text, count in sorted(counts.items()):
            print(f"{count:7}  {text}")


def main(arguments):
    description = Description(json.loads(download(*OPENAPI)), download(*GRAPHQL))
    seen, routes, faults = Counter(), set(), Counter(description.strays(SCHEMA))
    with tempfile.NamedTemporaryFile() as traffic:
        environment = os.environ | {TRAFFIC_VARIABLE: traffic.name}
        tests_failed = subprocess.run([sys.executable, "-m", "pytest", "-q", *arguments], env=environment).returncode
        for entry in map(json.loads, traffic):
            name, found = description.judge(entry)
            seen[name] += 1
            routes.add(entry.get("route"))
            faults.update(f"{name}: {fault}" for fault in set(found))

    show("Checked", seen)
    show("Routes of the fake that no test called", {route.line: 0 for route in ROUTES if route.line not in routes})
    show("Mismatches", faults)
    print(f"\n{seen.total()} calls and webhooks of {len(seen)} kinds, {len(faults)} mismatches with {OPENAPI[0]}.")
    if tests_failed or not seen:
        sys.exit("The tests failed." if tests_failed else "No test called the GitHub fake, so nothing was checked.")
    sys.exit(bool(faults))


main(sys.argv[1:])
