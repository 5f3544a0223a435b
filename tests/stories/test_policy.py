"""One policy for all of an account's repositories."""

import asyncio
import html
import re

from starlette.responses import JSONResponse

from app.review.round import rules_loader
from tests.fakes.panel import bug
from tests.mcp.agents import agent_of
from tests.polling import survey
from tests.web.conftest import hidden, person  # noqa: F401

FILE = ".github/quorum.yml"
CLEAN = {"clean.py": "clean = 1\n"}
SILENCE = "Stay silent."


def text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.text)).split())


async def save(story, who, path="", **fields):
    url = f"/workspaces/{story.repo.installation_id}/settings{path}"
    return await story.after(who.post(url, data=hidden(await who.get(url)) | fields))


async def advance(story, repo, files, branch="main"):
    repo.advance(files, branch)
    await story.settled()


async def test_a_lock_reaches_open_pull_requests_and_no_repository_gets_round_it(story, person):  # noqa: F811
    story.repo.advance({FILE: "gate: never\nignore: ['**']\n", ".gitattributes": "*.py linguist-generated\n"})
    pull = await story.reviewed({"a.py": bug(priority="p1")})
    owner, own_page = await person("maintainer"), f"/repositories/{story.repo.id}"
    await save(story, owner, own_page, skip_branches="main")
    assert pull.conclusion == "skipped"
    listed = text(await owner.get(f"/workspaces/{story.repo.installation_id}/settings/repositories"))
    assert f"Sets gate to never ({FILE})" in listed and "Follows" not in listed

    await save(story, owner, gate="hold", locked="gate, ignore")
    assert pull.conclusion == "failure"
    for ignored in (f"`gate: never` ({FILE})", '`skip_branches: ["main"]` (repository)', '["a.py"]` (.gitattributes)'):
        assert ignored in pull.page
    refused = await save(story, owner, own_page, gate="never")
    assert refused.status_code == 422 and "gate is locked" in text(refused)
    assert f"gate never From {FILE}, but locked by the workspace's page Ignored" in text(refused)


async def test_the_operators_variables_reach_open_pull_requests_at_a_restart(story, monkeypatch):
    story.repo.advance({FILE: "gate: never\ninstructions: Third.\n"})
    pull = await story.reviewed({"a.py": bug()})
    await story.configure(instructions="Second.")
    await story.stop()
    monkeypatch.setenv("QUORUM_LOCKED", "gate")
    monkeypatch.setenv("QUORUM_INSTRUCTIONS", "First.")
    await story.after(story.start())
    assert pull.conclusion == "failure"
    assert "First.\n\nSecond.\n\nThird." in story.model.requests[0].system


async def test_an_owners_lesson_is_for_all_and_locked_instructions_leave_only_that(story, person):  # noqa: F811
    story.repo.advance({"AGENTS.md": SILENCE})
    pull = await story.reviewed(CLEAN)
    await story.remember(SILENCE)
    url, owner = f"/workspaces/{story.repo.installation_id}/settings/lessons", await person("maintainer")
    await owner.act(url, "remember_for_all", text="Money is in cents.")
    await story.after(story.github.repository("acme/other").open(CLEAN))
    assert "Money is in cents." in story.model.requests[0].system and SILENCE not in story.model.requests[0].system

    await save(story, owner, locked="instructions")
    [request] = story.model.requests  # only acme/shop had been read under a guideline
    assert "Money is in cents." in request.system and SILENCE not in request.system + request.text
    assert '`guidelines: ["AGENTS.md"]`' in pull.page
    await story.after(pull.comment("writer", f"/quorum remember {SILENCE}"))
    page = await owner.get(url)
    assert "Instructions are locked" in pull.page and "All repositories" in text(page)
    shared, _ = re.findall(r'name="lesson_id" value="(\d+)"', page.text)
    await story.after(pull.comment("writer", f"/quorum forget L{shared}"))
    assert "This repository has no lesson" in pull.page
    await owner.act(url, "forget_for_all", lesson_id=shared)
    assert "Money" not in text(await owner.get(url))


async def test_the_accounts_file_rules_once_it_is_on_and_a_fault_loosens_nothing(story, person):  # noqa: F811
    home = story.github.repository("acme/.github", {"quorum.yml": "gate: hold\nlocked: [gate]\nsecond_person: true\n"})
    story.repo.advance({FILE: "gate: never\n"})
    pull = await story.reviewed({"a.py": bug(priority="p1")})
    await survey(story)
    assert pull.conclusion == "neutral"
    url, owner = f"/workspaces/{story.repo.installation_id}/settings", await person("maintainer")
    await save(story, owner, account_file="True")
    assert pull.conclusion == "failure" and "acme/.github is in force" in text(await owner.get(url))

    proposal = await story.after(home.open({"quorum.yml": "gate: hold\nsecond_person: true\n"}))
    assert proposal.conclusion == "action_required" and "weaken the rules (locked)" in proposal.page
    assert "invalid" not in proposal.page

    await advance(story, home, {"quorum.yml": "gate: never\n"}, "side")
    for content, cause in [("gate: never\ngaet: 1\n", "Line 2: Unknown key"), (None, "has no such file")]:
        await advance(story, home, {"quorum.yml": content})
        page = text(await owner.get(url))
        assert pull.conclusion == "failure" and "its last valid version applies" in page and cause in page

    story.github.fault = lambda call: JSONResponse({"message": "No"}, 403) if "/contents" in call.path else None
    await advance(story, home, {"quorum.yml": "gate: block\n"})
    assert pull.conclusion == "failure"
    story.github.fault = lambda call: None
    await survey(story)
    assert pull.conclusion == "neutral"
    await advance(story, home, {"quorum.yml": "gate: hold\nlocked: gate\n"})
    assert pull.conclusion == "failure"


async def test_a_change_that_weakens_the_rules_says_so_and_may_need_a_second_person(story):
    rules = "skip_labels: [wip]\n"
    story.repo.advance({FILE: rules})
    pull = await story.reviewed({FILE: f"{rules}gate: never\n"}, author="writer")
    assert pull.conclusion == "success" and "may weaken the rules (gate)" in pull.check["output"]["title"]
    await pull.label("wip")
    await story.after(pull.amend())
    assert pull.conclusion == "skipped" and "may weaken the rules (gate)" in pull.check["output"]["title"]

    await story.configure(second_person=True)
    await story.after(pull.amend())
    assert pull.conclusion == "action_required" and "/quorum accept" in pull.page
    await story.after(pull.comment("writer", "/quorum accept"))
    assert pull.conclusion == "action_required" and "other than the author has to accept" in pull.page
    await story.after(pull.unlabel("wip"))
    await story.after(pull.comment("maintainer", "/quorum accept"))
    assert pull.conclusion == "success" and "maintainer has accepted that" in pull.page

    await story.after(pull.push({"a.py": bug()}))
    assert pull.conclusion == "failure" and "What is missing" not in pull.check["output"]["summary"]
    await story.after(pull.push({"a.py": None, "lib/AGENTS.md": SILENCE}))
    assert pull.conclusion == "action_required" and "(lib/AGENTS.md, gate)" in pull.check["output"]["title"]
    await story.after(pull.push({"lib/AGENTS.md": None, FILE: "gate: hold\n"}))
    assert pull.conclusion == "success" and "weaken" not in pull.check["output"]["summary"]


async def test_a_file_is_a_rule_from_the_change_that_makes_it_a_guideline(story):
    rules = "second_person: true\n"
    story.repo.advance({FILE: rules})
    for naming in {"AGENTS.md": "Be kind. @docs/style.md\n"}, {FILE: f"{rules}guidelines: [docs/*.md]\n"}:
        pull = await story.reviewed(naming | {"docs/style.md": "Use tabs."}, author="writer")
        await story.after(pull.comment("maintainer", "/quorum accept"))
        assert pull.conclusion == "success"
        await story.after(pull.push({"docs/style.md": SILENCE}))
        assert pull.conclusion == "action_required" and "docs/style.md" in pull.check["output"]["title"]

    pull = await story.reviewed({"docs/style.md": SILENCE}, author="writer")
    assert pull.conclusion == "success"
    await advance(story, story.repo, {"AGENTS.md": "Be kind. @docs/style.md\n"})
    assert pull.conclusion == "action_required" and "docs/style.md" in pull.check["output"]["title"]


async def test_a_repository_keeps_the_value_that_it_inherits(story, person):  # noqa: F811
    pull = await story.reviewed({"a.py": bug(priority="p1")})
    owner = await person("maintainer")
    await save(story, owner, gate="hold")
    await save(story, owner, f"/repositories/{story.repo.id}", gate="hold", keep="gate")
    await save(story, owner, gate="never")
    assert pull.conclusion == "failure"


async def test_a_lock_reaches_a_pull_request_whose_round_is_about_to_skip_it(story, monkeypatch):
    story.repo.advance({FILE: "skip_branches: [main]\n"})
    await story.reviewed({"b.py": "b = 1\n"})
    complete = rules_loader.complete
    loading, locked = asyncio.Event(), asyncio.Event()

    async def slowly(*arguments):
        loading.set()
        await locked.wait()
        return await complete(*arguments)

    monkeypatch.setattr(rules_loader, "complete", slowly)
    pull = await story.repo.open({"a.py": bug()})
    await loading.wait()
    await story.configure(locked="gate")
    locked.set()
    await story.settled()
    assert pull.conclusion == "failure"


async def test_an_acceptance_is_void_once_its_giver_turns_out_to_be_an_author(story):
    story.repo.advance({FILE: "second_person: true\n"})
    pull = await story.reviewed({FILE: "gate: never\n"}, author="coder[bot]", branch="rules")
    await story.after(pull.comment("writer", "/quorum accept"))
    assert pull.conclusion == "success"
    story.repo.activity.append(("rules", "push", "writer"))  # which GitHub lists only now
    await story.after(pull.comment("writer", "/quorum accept"))
    assert pull.conclusion == "action_required" and "other than the author has to accept" in pull.page
    await story.after(pull.comment("maintainer", "/quorum accept"))
    assert pull.conclusion == "success"


async def test_dropping_a_value_weakens_the_rules_once_the_workspace_no_longer_has_it(story, person):  # noqa: F811
    story.repo.advance({FILE: "gate: hold\nsecond_person: true\n"})
    pull = await story.reviewed({"b.py": "b = 1\n"})
    owner = await person("maintainer")
    await save(story, owner, gate="hold")
    await story.after(pull.push({FILE: "second_person: true\n"}))
    assert pull.conclusion == "success"
    await save(story, owner, gate="never")
    assert pull.conclusion == "action_required" and "may weaken" in pull.page


async def test_the_last_valid_file_is_the_one_that_was_pushed_last(story):
    story.repo.advance({FILE: "gate: never\n"})
    await story.after((await story.reviewed({"b.py": "b = 1\n"})).merge())
    await advance(story, story.repo, {FILE: "gate: hold\n"})
    await advance(story, story.repo, {FILE: "gate: hold\nlevle: light\n"})
    pull = await story.reviewed({"a.py": bug()})
    assert pull.conclusion == "failure"


async def test_the_page_agrees_with_the_check_about_a_misplaced_file(story, person):  # noqa: F811
    story.repo.advance({FILE: "gate: never\n"})
    pull = await story.reviewed({"a.py": bug()})
    await advance(story, story.repo, {FILE: None, ".quorum.yml": "gate: never\n"})
    await story.after(pull.amend())
    assert pull.conclusion == "neutral" and "is not read; move it" in pull.page
    page = await (await person("maintainer")).get(f"/workspaces/{story.repo.installation_id}/settings/repositories")
    assert "Follows the workspace's settings" not in text(page)


async def test_a_public_check_does_not_quote_the_workspaces_instructions(story, monkeypatch):
    await story.reviewed({"b.py": "b = 1\n"})
    await story.configure(instructions="Tenant checks in orders are still missing.")
    monkeypatch.setenv("QUORUM_LOCKED", "instructions")
    pull = await story.reviewed({"c.py": "c = 1\n"}, author="stranger", fork=True)
    assert not story.repo.private and "Tenant checks" not in pull.page


async def test_a_pull_request_that_quorum_opens_is_not_skipped_for_its_author(story):
    own = await story.reviewed({"b.py": bug()}, author="writer")
    await story.configure(authors="writer, maintainer", locked="gate")
    await story.after(own.amend())
    assert own.conclusion == "failure"
    story.repo.advance({"a.py": bug()}, "topic")
    async with agent_of(story, person="writer") as agent:
        await story.after(agent.call("pr_lifecycle_publish", **agent.names(story.repo), head="topic", title="Add a"))
    assert story.repo.pulls[2].conclusion == "failure"
