"""The repository behind the backups. Its commits have fixed contents and messages, and so the same ids each time."""

import itertools
import json
from pathlib import Path

FOLDER = Path(__file__).parent
VERSIONS = "0.1.0", "0.2.0"
MASTER_KEY = "dGhpcy1rZXktaXMtZm9yLXRlc3RzLW9ubHktMDAwMDA="  # "this-key-is-for-tests-only-00000"
SECRETS = {"github_webhook_secret": "fake-webhook-secret", "github_client_secret": "a-stored-secret"}
TOKEN = "quorum_" + "0" * 48
PROOF = "test ! -e proved.py"
FILES = {"README.md": "A ledger.\n"}
ADDRESS = "https://github.example"


def faulty(name, priority="p0"):
    return {f"{name}.py": f"{name} = total / 0  # bug {priority}: Guard {name}\n"}


# The pushes to each pull request. The backup of 0.1.0 lacks the last two.
PUSHES = {
    "ruled": [faulty("stands") | faulty("mended", "p1") | faulty("meant", "p1"), {"mended.py": "mended = 1\n"}],
    "clean": [{"clean.py": "clean = 1\n"}],
    "unread": [{"unread.py": "unread = 1\n"}],
    "paused": [{"calm.py": "calm = 1\n"}, faulty("paused")],
    "refused": [faulty("refused")],
    "queued": [{"fine.py": "fine = 1\n"}, faulty("queued")],
    "ruling": [faulty("ruling")],
    "reading": [faulty("reading")],
    "pending": [faulty("pending")],
    "deferred": [faulty("deferred")],
    "proved": [faulty("proved")],
}
ON_A_PULL = ("id", "comments", "review_comments", "all_reviews")


def backup(version):
    return FOLDER / version / "backup.zip"


def commits(repo):
    """The heads that each pull request has had, oldest first."""
    heads = {}
    for name, pushes in PUSHES.items():
        heads[name], parent = [], repo.main
        for number, files in enumerate(pushes):
            parent = repo.commit(parent, files, f"Push {number} of {name}")
            heads[name].append(parent)
    return heads


def record(repo, version):
    state = {
        "account": repo.installation.account.id,
        "installation": repo.installation_id,
        "repository": repo.id,
        "time": repo.github.timestamp(),
        "checks": list(repo.check_runs.values()),
        "pulls": {pull.title: {field: getattr(pull, field) for field in ON_A_PULL} for pull in repo.pulls.values()},
    }
    (FOLDER / version / "github.json").write_text(json.dumps(state).replace(repo.github.url, ADDRESS) + "\n")


async def rebuild(github, version):
    """Gives each pull request by name, as it was when the backup was made."""
    state = json.loads((FOLDER / version / "github.json").read_text().replace(ADDRESS, github.url))
    installation = github.installation_of("acme")
    installation.id, installation.account.id = state["installation"], state["account"]
    github.installations = {installation.id: installation}
    repo = github.repository("acme/ledger", FILES)
    repo.id = state["repository"]
    github.repositories = {repo.id: repo}
    github.next_id = itertools.count(6_000_000_000).__next__
    repo.check_runs = {run["id"]: run for run in state["checks"]}
    pulls, heads = {}, commits(repo)
    for name, recorded in state["pulls"].items():
        pulls[name] = pull = await repo.open(head=heads[name][-1], title=name)
        vars(pull).update(recorded, updated_at=max(pull.updated_at, state["time"]))
    return pulls
