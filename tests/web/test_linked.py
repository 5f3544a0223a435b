"""Reviewers read linked repositories, and nothing of a private one gets to anyone who cannot read it."""

import json

import pytest
from starlette.responses import PlainTextResponse

from app.github.mirror import installations
from app.review.storage import links
from app.review.workspace import workspaces
from app.source.git.objects import LARGE_BYTES
from tests.fakes.model import Reply, submit
from tests.fakes.panel import report, rule, scripted
from tests.mcp.agents import agent_of
from tests.web.conftest import address

CALL = "owed = total(items=orders) * wholesale_markup"
TOKEN = "ghp_" + "zQ8kT3vLw9XbN2mR7cYd4HsJ6pFa1G" + "3Ut0eK"
BILLING = {"jobs/nightly.py": f'from cart import total\n\n{CALL}\nGITHUB_TOKEN = "{TOKEN}"\n'}
RENAMED = {"cart.py": "def total(prices):\n    return sum(prices)\n"}
READ = "read_file", {"repository": "acme/billing", "path": "jobs/nightly.py"}
SEARCH = "search", {"repository": "billing", "pattern": "total("}
COPIED = f"It has `{CALL}`."
FOUND = report(
    "cart.py",
    "def total(prices):",
    COPIED,
    "p1",
    body=COPIED,
    suggestion=CALL,
    proof=CALL,
    evidence=["billing:jobs/nightly.py:3", CALL],
)
CHANGE = {"path": "cart.py:1", "text": COPIED, "in_description": False}
# Every agent copies the code into all that it writes. The second finding is refused, and so reaches the lead as sent.
COPYING = scripted(
    engineer=[[SEARCH, READ], [FOUND, report("gone.py", CALL, f"Mend {CALL}")], [submit(COPIED, changes=[CHANGE])]],
    lead=[[READ], [rule("F1", reason=COPIED, body=COPIED), rule("F2", "dismiss", COPIED)], [submit(COPIED)]],
)
LOOKING = scripted(engineer=[[SEARCH, READ]], lead=[[SEARCH, READ]])


@pytest.fixture
async def billing(story):
    """A private repository that the private acme/shop links. Of the shop's people, "reader" cannot read it."""
    story.repo.private = True
    billing = story.github.repository("acme/billing", BILLING, private=True)
    del billing.access["reader"]
    await installations.refresh(story.services)
    async with story.tx() as tx:
        own, other = [await workspaces.repository(tx, each.id) for each in (story.repo, billing)]
        await links.save(tx, own, [other], "maintainer", links.version([]))
    return billing


def told(story):
    return "\n".join(request.text for request in story.model.requests)


def sent_to_github(story):
    return json.dumps([call.body for call in story.github.calls], default=str)


def summary(pull):
    return pull.check["output"]["summary"]


async def test_a_caller_in_a_private_repository_is_cited_and_shown_only_to_its_readers(story, billing, person):
    story.model.answer = COPYING
    pull = await story.after(story.repo.open(RENAMED))
    assert "Callers there count" in story.model.requests[0].text
    assert CALL in told(story) and TOKEN not in told(story)
    assert "Linked repository `billing` was read" in summary(pull)
    link = f"[`billing:jobs/nightly.py:3`]({billing.html_url}/blob/{billing.main}/jobs/nightly.py#L3)"
    assert link in sent_to_github(story)

    story.model.answer = scripted(lead=[[READ], [submit(f"Yes. {COPIED}")]])
    await story.after(pull.comment("writer", "/quorum ask Who calls it?"))
    assert "Yes. It has" in sent_to_github(story)
    await story.after(pull.comment("writer", "/quorum dismiss F1 We never keep old names."))
    assert "wholesale" not in sent_to_github(story) and "orders" not in sent_to_github(story)

    async with story.tx() as tx:
        runs = [run for (run,) in await tx.fetch("SELECT id FROM agent_run_logs WHERE agent <> 'triage'")]
        pipeline = await tx.fetchval("SELECT max(id) FROM pipeline_runs")
    space, base = await address(story, pull), f"/workspaces/{story.repo.installation_id}"
    with_code = [f"{space}/review", *(f"{base}/observability/runs/{run}" for run in runs)]
    others = [space, f"{space}/space", f"{base}/pipelines/{pipeline}", f"{base}/settings/lessons"]
    writer, reader = await person("writer"), await person("reader")
    for path in with_code:
        assert "wholesale_markup" in (await writer.get(path)).text, path
    for path in with_code + others:
        page = await reader.get(path)
        assert page.status_code == 200 and "wholesale" not in page.text and "nightly" not in page.text, path
    async with reader.stream("GET", f"{with_code[1]}?live") as stream:
        async for line in stream.aiter_lines():
            assert "wholesale" not in line
            if "a linked repository that you cannot read" in line:
                break

    for login in "writer", "reader", None:
        async with agent_of(story, person=login) as agent:
            space_id = (await story.space(pull)).id
            listed = await agent.call("list_findings", space_id=space_id, status="all")
            answers = str([listed, await agent.call("wait_for_verdict", space_id=space_id)])
        assert len(listed["findings"]) == 2
        assert ("wholesale" in answers) == ("nightly" in answers) == (login == "writer")


async def test_nobody_can_have_it_read_who_cannot_read_it(story, billing):
    story.model.answer = LOOKING
    story.repo.access["reader"] = "write"
    theirs = await story.after(story.repo.open(RENAMED, author="reader"))
    assert story.seats and "wholesale" not in told(story)
    assert "the author or whoever asked for this review cannot read it" in summary(theirs)
    await story.after(theirs.comment("maintainer", "/quorum review full"))
    assert story.seats and "wholesale" not in told(story)

    story.github.account("coder[bot]", "Bot")
    bots = await story.after(story.repo.open({"d.py": "d = 1\n"}, author="coder[bot]"))
    assert "wholesale" not in told(story) and "Someone who can may comment" in summary(bots)
    await story.after(bots.comment("writer", "/quorum review full"))
    assert "wholesale" in told(story)

    pull = await story.after(story.repo.open({"b.py": "b = 1\n"}))
    assert "wholesale" in told(story)
    for command in "ask Who calls it?", "review full":
        await story.after(pull.comment("reader", f"/quorum {command}"))
        assert story.seats and "wholesale" not in told(story)
    story.model.answer = scripted(qa=[[READ]])
    await story.after(story.dispatch(pull, {"role": "qa", "prompt_override": "Describe the billing job."}))
    assert "qa" in story.seats and "wholesale" not in told(story)

    story.model.answer = LOOKING
    diff = "diff --git a/c.py b/c.py\nnew file mode 100644\n--- /dev/null\n+++ b/c.py\n@@ -0,0 +1 @@\n+c = 1\n"
    for login in "writer", "reader", None:
        async with agent_of(story, person=login) as agent:
            upload = {"branch": "c", "parent_sha": story.repo.main, "diff": diff}
            await story.after(agent.call("review_change", **agent.names(story.repo), **upload))
        assert story.seats and ("wholesale" in told(story)) == (login == "writer")


async def test_each_review_asks_github_and_the_check_says_what_was_not_read(story, billing):
    cache = story.services.reviews.cache.path(f"{billing.installation_id}/{billing.id}")
    pull = await story.reviewed(RENAMED)
    assert "`billing` was not read: no reviewer asked" in summary(pull) and not cache.exists()

    async def review_again():
        await story.after(pull.comment("writer", "/quorum review full"))
        return told(story) + summary(pull)

    story.model.answer = LOOKING
    story.github.fail("GET", "/acme/billing/commits/", times=100)
    assert "`billing` **could not be fetched**" in await review_again()
    assert pull.check["output"]["title"].endswith("but a linked repository could not be read")
    story.github.fault = None

    story.repo.private = billing.private = False  # no webhook tells of any of these
    assert "wholesale" in await review_again()
    billing.private = True
    said = await review_again()
    assert "GitHub does not show it as public" in said and "wholesale" not in said and "billing" not in summary(pull)

    story.repo.private, billing.selected = True, False
    said = await review_again()
    assert "`billing` **could not be fetched**" in said and "wholesale" not in said


async def test_a_large_file_that_cannot_be_downloaded_is_named_in_the_check_and_fails_no_agent(story, billing):
    billing.advance({"jobs/rates.py": "rate = 1\n" * LARGE_BYTES})

    def engineer(request):
        if request.turn == 1:  # the commit is here by now, without its large file
            story.github.fail("POST", "/acme/billing.git/", PlainTextResponse("Down", 500), times=100)
        large = "read_file", {"repository": "billing", "path": "jobs/rates.py"}
        return Reply([[READ], [large, SEARCH], [submit()]][request.turn])

    story.model.answer = scripted(engineer=engineer)
    pull = await story.after(story.repo.open(RENAMED))
    assert CALL in told(story) and "rate = 1" not in told(story)
    assert pull.conclusion == "success" and "`billing` **could not be fetched**" in summary(pull)
    assert pull.check["output"]["title"].endswith("but a linked repository could not be read")


async def test_a_repository_that_turns_public_gets_no_more_of_a_private_one(story, billing, person):
    story.model.answer = COPYING
    pull = await story.reviewed(RENAMED)
    story.repo.private = False
    story.github.calls.clear()
    story.model.answer = scripted(engineer=[[READ]], lead=[[READ], [rule("F1")]])
    await story.after(pull.push({"cart.py": RENAMED["cart.py"].replace("prices):", "prices=()):", 1)}))
    assert "out of your reach" in told(story) and "wholesale" not in told(story)
    assert "still open" in summary(pull)

    story.github.account("guest")
    page = await (await person("guest")).get(f"{await address(story, pull)}/review")
    assert page.status_code == 200
    for text in page.text, sent_to_github(story):
        assert not any(word in text for word in ("billing", "nightly", "wholesale"))


async def test_a_public_linked_repository_is_shown_to_those_who_have_no_role_in_it(story, billing, person):
    billing.private = False
    await story.after(billing.open({"b.py": "b = 1\n"}, draft=True))
    story.model.answer = COPYING
    pull = await story.after(story.repo.open(RENAMED))
    review, run = f"{await address(story, pull)}/review", (await story.findings(pull))[0].run_id
    transcript = f"/workspaces/{billing.installation_id}/observability/runs/{run}"
    for private in False, True:
        billing.private = private  # no webhook tells of it
        reader = await person("reader")
        assert ("Evidence in billing" in (await reader.get(review)).text) != private
        assert ("from cart import total" in (await reader.get(transcript)).text) != private


async def test_only_an_owner_links_and_never_a_private_repository_to_a_public_one(story, billing, person):
    owner = await person("maintainer")
    path = f"/workspaces/{billing.installation_id}/settings/repositories/{billing.id}/linked"
    for name, cause in {"nowhere": "has no repository nowhere", "billing": "only other repositories"}.items():
        assert cause in (await owner.act(path, "save", linked=name)).text
    assert (await owner.act(path, "save", linked="shop")).status_code == 303
    assert ">shop</textarea>" in (await owner.get(path)).text.replace("\n", "")

    billing.private = False
    pull = await story.after(billing.open({".github/quorum.yml": "linked: [shop]\n"}))
    assert "unknown key" in summary(pull) and "Callers there count" not in told(story)
    assert "can link only public ones" in (await owner.act(path, "save", linked="shop")).text


async def test_opening_a_pull_request_through_quorum_gets_its_author_no_link(story, billing):
    story.model.answer = LOOKING
    story.repo.access["reader"] = "write"
    story.repo.advance(RENAMED, "topic")
    async with agent_of(story, person="reader") as agent:
        await story.after(agent.call("pr_lifecycle_publish", **agent.names(story.repo), head="topic", title="Rename"))
    await story.after(story.repo.pulls[1].comment("maintainer", "/quorum review full"))
    assert story.seats and "wholesale" not in told(story)


async def test_a_link_follows_a_renamed_repository_and_never_passes_to_what_takes_its_name(story, billing):
    await story.after(billing.rename("invoicing"))
    other = story.github.repository("acme/payroll", {"jobs/nightly.py": "salaries = 1\n"}, private=True)
    await story.after(other.rename("billing"))
    story.model.answer = scripted(engineer=[[READ, ("read_file", READ[1] | {"repository": "invoicing"})]])
    await story.reviewed(RENAMED)
    assert "wholesale" in told(story) and "salaries" not in told(story)
