"""A change that is sent to the team's server, by `quorum review` or by a coding agent."""

import json
import shutil

from tests.fakes.panel import bug, diff_of
from tests.local.conftest import quorum, quorum_process
from tests.local.test_review import before_push
from tests.mcp.agents import agent_of, token_for
from tests.repos import Repo


def adding(path, line):
    return f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}"


def sending(agent, story, diff):
    return agent.names(story.repo) | {"branch": "mine", "parent_sha": story.repo.main, "diff": diff}


async def test_a_laptop_with_only_a_token_gets_the_teams_rules_and_earns_the_pull_request_nothing(story, tmp_path):
    story.repo.advance({".github/quorum.yml": "level: light\ninstructions: Money is in cents.\n"})
    work = Repo(tmp_path / "laptop", bare=False)
    work.git("remote", "add", "origin", "git@github.com:acme/shop.git")
    work.git("fetch", str(story.repo.history.path), f"{story.repo.main}:refs/remotes/origin/main")
    work.git("switch", "--create", "mine", "origin/main")
    files = {"ratio.py": bug(), ".github/quorum.yml": "ignore: ['*.py']\n"}
    for path, text in files.items():
        (work.path / path).write_text(text)
    laptop = {"QUORUM_SERVER": f" {story.url}/", "QUORUM_TOKEN": await token_for(story), "QUORUM_MODEL": ""}
    laptop |= {"QUORUM_DATABASE_URL": "", "QUORUM_DATA_DIR": str(tmp_path / "data")}
    assert "at the level light" in (await quorum(work, "review", "--estimate", **laptop))[1] and not story.seats
    status, out, _ = await quorum_process(work, "review", **laptop)
    assert (status, story.seats) == (1, ["engineer", "lead"]) and "F1 p0 Guard the division\n  ratio.py:1\n" in out
    assert "Money is in cents." in story.model.requests[0].system
    assert {path.name for path in (tmp_path / "data").iterdir()} == {"git", "last-reviews"}

    assert (await quorum_process(work, "dismiss", "F1", "It is never empty.", **laptop))[0] == 0
    status, out, _ = await story.after(quorum(work, "review", "--json", **laptop))
    assert (status, json.loads(out)["verdict"], story.seats, story.repo.check_runs) == (0, "ship", [], {})
    pull = await story.reviewed(files)
    assert story.seats == ["engineer", "lead"] and [finding.status for finding in await story.findings(pull)] == [
        "open"
    ]

    work.git("update-ref", "refs/remotes/origin/deleted", story.repo.main)
    status, _, error = await quorum(work, "review", "--base", "origin/deleted", **laptop)
    assert status == 2 and "git fetch --prune" in error
    assert "Compared with the default branch." in (await quorum(work, "review", "--base", story.repo.main, **laptop))[1]
    status, _, error = await quorum(work, "review", **laptop | {"QUORUM_TOKEN": "quorum_0"})
    assert status == 2 and "refused QUORUM_TOKEN" in error
    status, _, error = await quorum(work, "review", **laptop | {"QUORUM_SERVER": story.front.urls["console"]})
    assert status == 2 and "not its console" in error


async def test_the_hook_sends_only_the_new_commits_to_be_read_under_the_bases_rules(story, tmp_path):
    story.repo.advance({".github/quorum.yml": "instructions: Money is in cents.\n"})
    earlier = {"old.py": bug(code="old = 1 / 0"), ".github/quorum.yml": "ignore: ['*.py']\n"}
    pull, work = await story.reviewed(earlier), Repo(tmp_path / "laptop", bare=False)
    work.git("remote", "add", "origin", "git@github.com:acme/shop.git")
    copies = f"{story.repo.main}:refs/remotes/origin/main", f"{pull.head}:refs/remotes/origin/mine"
    work.git("fetch", str(story.repo.history.path), *copies)
    work.git("remote", "set-head", "origin", "main")
    work.git("branch", "mine", work.commit(pull.head, {"new.py": "new = 1\n"}))
    laptop = {"QUORUM_SERVER": story.url, "QUORUM_TOKEN": await token_for(story)}
    status, out, _ = await story.after(before_push(work, "mine", **laptop))
    [request] = story.model.requests
    assert (status, list(diff_of(request))) == (0, ["new.py"]) and "Compared with origin/mine." in out
    assert "Money is in cents." in request.system


async def test_an_agent_sends_a_diff_and_any_replica_can_make_its_head_again(story):
    async with agent_of(story) as agent:
        first = await agent.call("review_change", **sending(agent, story, adding("ratio.py", bug())))
        awaited = {"space_id": first["space_id"], "head_sha": first["head_sha"]}
        assert (await agent.call("wait_for_verdict", **awaited))["verdict"] == "block"

        shutil.rmtree(story.services.reviews.cache.root)
        await agent.call("start_review", space_id=first["space_id"], full=True)
        again = await agent.call("wait_for_verdict", **awaited)
        assert (again["verdict"], again["missing"]) == ("block", [])

        await agent.call("review_change", **sending(agent, story, adding("ratio.py", "ratio = 1")))
        assert (await agent.call("wait_for_verdict", **awaited))["status"] == "other_head"
        mended = await agent.call("wait_for_verdict", space_id=first["space_id"])
        assert (mended["verdict"], mended["fixed"]) == ("ship", ["F1"])


async def test_a_diff_cannot_ask_for_less_than_a_locked_level(story, monkeypatch):
    monkeypatch.setenv("QUORUM_LEVEL", "balanced")
    monkeypatch.setenv("QUORUM_LOCKED", "level")
    async with agent_of(story) as agent:
        sent = await agent.call("review_change", **sending(agent, story, adding("a.py", "a = 1")), level="light")
        await agent.call("wait_for_verdict", space_id=sent["space_id"])
    assert story.seats == ["architect", "engineer", "qa"]


async def test_a_diff_that_cannot_be_taken_is_refused_and_harms_nothing(story):
    fine = adding("a.py", "a = 1\n")
    wrong = [
        ({"diff": "Please review my code."}, "diff: git cannot apply it"),
        ({"diff": fine.replace("+1 @@", "+1,5 @@")}, "diff: git cannot apply it: corrupt patch"),
        ({"diff": adding("cart.py", "a = 1\n")}, "diff: git cannot apply it"),
        ({"diff": adding("../a.py", "a = 1\n")}, "diff: git cannot apply it"),
        ({"diff": fine * 3}, "diff: it names more than 3,000 files, or one file again"),
        ({"diff": "diff --git a/a b/b\ncopy from a\ncopy to b\n"}, "diff: it has a binary patch or a copy"),
        *(
            ({"diff": f"diff --git a/a b/a\n{words} a/a and b/a differ\n"}, "diff: it has a binary patch or a copy")
            for words in ("Binary files", "Files")
        ),
        ({"diff": "x" * 13 * 2**20}, "diff: it is over the limit of 12 MB"),
        ({"diff": "?=é", "encoding": "base64"}, "diff: it is not valid base64"),
        ({"parent_sha": "1" * 40}, "parent_sha: "),
        ({"base": story.repo.main}, "base: acme/shop has no branch"),
        ({"base": "someone:main"}, "base: "),
    ]
    async with agent_of(story) as agent:
        for change, cause in wrong:
            assert (await agent.refused("review_change", **sending(agent, story, fine) | change)).startswith(cause), (
                cause
            )
    assert not story.seats and not list(story.services.reviews.cache.root.rglob("damaged"))
