"""Whatever happens to a pull request, in whatever order GitHub tells of it, the check follows the open findings."""

import random
from collections import Counter

import pytest

from tests.fakes.panel import bug


@pytest.mark.parametrize("seed", range(6))
async def test_the_final_check_is_the_verdict_of_the_open_findings_and_nothing_is_doubled(story, seed):
    rng, github = random.Random(seed), story.github
    present, dismissed, waiting = {}, set(), []  # `present` has the title and priority of each file's bug

    def edit(step):
        path, priority = f"m{rng.randrange(4)}.py", rng.choice(["p0", "p1", "p2"])
        if present.pop(path, None):
            return {path: f"fixed_{step} = True\n"}
        present[path] = f"Guard v{step}x", priority
        return {path: bug(*present[path], code=f"{rng.getrandbits(160):x} = 1".rjust(45, "v"))}

    async def dismiss():
        await deliver(everything=True)
        await story.settled()
        if standing := [node for node in await story.nodes(pull) if node.status == "open"]:
            dismissed.add((node := rng.choice(standing)).title)
            await pull.comment("maintainer", f"/quorum dismiss {node.id} Intended.")

    async def deliver(everything=False):
        waiting.extend(github.deliveries[len(sent) :])
        sent[:] = github.deliveries
        rng.shuffle(waiting)
        for _ in range(len(waiting) if everything else rng.randint(0, len(waiting))):
            await github.redeliver(waiting.pop())
        if rng.random() < 0.4 and (repeated := rng.choice(sent)) not in waiting:
            repeated.guid = f"again-{rng.random()}"
            await github.redeliver(repeated)

    github.hold, github.echo, sent = True, False, []
    pull = await story.repo.open({"keep.py": "keep = 1\n", **edit(0)})
    for step in range(1, 9):
        match rng.choice(["push", "push", "amend", "rebase", "dismiss", "rest"]):
            case "push":
                await pull.push(edit(step))
            case "amend":
                await pull.amend(edit(step))
            case "rebase":
                story.repo.advance({f"main{step}.txt": "Unrelated.\n"})
                await pull.rebase()
            case "dismiss":
                await dismiss()
            case "rest":
                await story.settled()
        await deliver()
    await deliver(everything=True)
    await story.settled()

    standing = {title: priority for title, priority in present.values() if title not in dismissed}
    assert {node.title: node.priority for node in await story.nodes(pull) if node.status == "open"} == standing
    assert pull.conclusion == {"p0": "failure", "p1": "neutral"}.get(min(standing.values(), default=""), "success")
    titles = Counter(comment["body"].split(" · ")[2].split("**")[0] for comment in pull.inline)
    assert set(titles.values()) <= {1} and standing.keys() <= titles.keys()
    assert set(Counter((reply["in_reply_to_id"]) for reply in pull.replies).values()) <= {1}
    assert all(run["status"] == "completed" for run in story.repo.check_runs.values())
