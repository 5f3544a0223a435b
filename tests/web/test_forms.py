"""Settings and lists, as their forms are sent."""

import asyncio
import json
import re

import pytest

from app.github.mirror import installations
from app.review.views import insights
from app.review.workspace.settings import Limits
from app.store.queue import tables as queue_tables
from app.web import rendering
from tests.fakes.model import Reply, submit
from tests.fakes.panel import bug
from tests.pipelines.drawing import drawn
from tests.story import Story, until
from tests.web.conftest import address, hidden


def origin(page, key):
    return re.search(rf'for="field-{key}">.*?class="tag.*?>(.*?)<', page.text, re.DOTALL)[1]


@pytest.fixture
async def base(story):
    await installations.refresh(story.services)
    return f"/workspaces/{story.repo.installation_id}"


@pytest.fixture
async def first_review(story):
    await story.reviewed({"a.py": "a = 1\n"}, title="The first: Écrire")


async def test_two_editors_collide_only_on_one_setting_and_are_told(base, person):
    url, owner = f"{base}/settings", await person("maintainer")
    opened = hidden(await owner.get(url))
    assert (await owner.post(url, data=opened | {"gate": "hold", "level": "auto"})).status_code == 303
    assert (await owner.post(url, data=opened | {"gate": "block", "level": "light"})).status_code == 303
    assert hidden(await owner.get(url))["was.gate"] == "hold"

    invalid = await owner.post(url, data=opened | {"level": "thorough", "round_budget": "lots"})
    assert invalid.status_code == 422 and 'value="lots"' in invalid.text and "Give a number in digits" in invalid.text
    warned = await owner.post(url, data=hidden(invalid) | {"level": "thorough"})
    assert "Someone else changed level" in warned.text and '"thorough" selected' in warned.text
    await owner.post(url, data=hidden(warned) | {"level": "thorough"})
    assert hidden(await owner.get(url))["was.level"] == "thorough"
    assert "level: thorough" in (await owner.get(f"{url}/audit")).text


async def test_a_value_shows_where_it_came_from(story, base, person, monkeypatch):
    monkeypatch.setenv("QUORUM_LANGUAGE", "Dutch")
    await story.configure(ignore="docs/**", gate="hold")
    url, owner = f"{base}/settings/repositories/{story.repo.id}", await person("maintainer")
    await owner.post(url, data=hidden(await owner.get(url)) | {"ignore": "", "skip_labels": "\ufeff wip \r\nlater\r\n"})
    page = await owner.get(url)
    origins = [origin(page, key) for key in ("review_on", "language", "gate", "ignore")]
    assert origins == ["Default", "From QUORUM_LANGUAGE", "From the workspace", "Set here"]
    assert (hidden(page)["was.ignore"], hidden(page)["was.skip_labels"]) == ("", "wip\nlater")
    await owner.post(url, data=hidden(page) | {"reset": "ignore"})
    assert hidden(await owner.get(url))["was.ignore"] == "docs/**"


async def test_a_spent_budget_stops_calls_and_both_check_and_page_say_so(story, base, person):
    owner = await person("maintainer")
    await owner.act(f"{base}/settings", "save", month_budget="$0")
    pull = await story.after(story.repo.open({"b.py": "b = 1\n"}))
    assert (story.seats, pull.conclusion) == ([], "action_required")
    assert "$0 for the month" in pull.check["output"]["title"]
    assert "$0 for the month" in (await owner.get(f"{await address(story, pull)}/review")).text
    assert "The budget is spent" in (await owner.get(f"{base}/insights")).text


async def test_an_agent_is_made_edited_and_matched(base, person):
    owner, agents = await person("maintainer"), f"{base}/settings/agents"
    fields = {"title": "Database reviewer", "persona": "Mind the locks.", "skills": "SQL\r\nindexes\0"}
    refused = await owner.act(f"{base}/settings/new-agent", "save", name="data base", **fields)
    assert refused.status_code == 422 and "Mind the locks." in refused.text
    assert "starting with a letter</p>" in refused.text and "[a-z]" not in refused.text
    await owner.act(f"{base}/settings/new-agent", "save", name="DBA", **fields)
    assert "goes to <strong>dba</strong>" in (await owner.get(agents, params={"role": "sql"})).text
    assert (await owner.act(f"{agents}/dba", "save", version=1, **fields)).status_code == 303
    late = await owner.act(f"{agents}/dba", "save", version=1, **fields)
    assert "Someone else changed dba" in late.text
    assert (await owner.post(f"{agents}/dba", data=hidden(late) | fields)).status_code == 303
    await owner.act(agents, "remove", name="dba")
    gone = await owner.act(f"{agents}/dba", "save", version=3, **fields)
    assert "Someone removed dba" in gone.text and "Mind the locks." in gone.text
    assert (await owner.get(f"{agents}/dba")).status_code == 404


async def test_the_list_filters_and_pages_and_insights_count_outcomes(story, base, first_review, person, monkeypatch):
    title = '<script>alert("100%")</script>'
    pull = await story.reviewed({"b.py": bug()}, title=title, body=f"{title}\n\n![x](https://example.com/x.png)")
    reader = await person("reader")

    async def listed(**query):
        return re.findall(r"#(\d) by", (await reader.get(base, params=query)).text)

    assert await listed() == await listed(author="@Writer") == ["2", "1"]
    assert await listed(author="first") == await listed(q="writ") == await listed(q=".*") == await listed(q="\\") == []
    assert await listed(q="@Writer") == await listed(q="writer") == ["2", "1"]
    assert await listed(q="Écrire") == await listed(q="éCRIRE") == await listed(q="E\u0301crire") == ["1"]
    assert await listed(q='alert("') == ["2"] and await listed(q="é" * 9000) == []
    assert await listed(verdict="block") == await listed(q="100%") == await listed(q=" #2 ") == ["2"]
    assert await listed(state="merged") == await listed(q="\0'") == await listed(page=99**9) == []
    assert (await reader.get(f"{base}/spaces/{2**64}")).status_code == 404
    overview = (await reader.get(await address(story, pull))).text
    assert "<script>" not in overview and "x.png" not in overview
    with monkeypatch.context() as patch:
        patch.setattr("app.web.visit.PAGE_SIZE", 1)
        assert (await listed(), await listed(page=2)) == (["2"], ["1"])

    await story.after(pull.comment("maintainer", "/quorum override It is behind a flag."))
    assert (await listed(verdict="overridden"), await listed(verdict="block")) == (["2"], [])
    await story.after(pull.push({"b.py": "b = 1\n"}))
    await story.after(pull.merge())
    text = re.sub(r"<[^>]*>|\s+", " ", (await reader.get(f"{base}/insights")).text)
    assert re.search(r"Fixed before merge +100% +of 1 posted finding", text)
    assert re.search(r"engineer +100% +0% +0% +1 ", text) and re.search(r"shop +100% +0% +0% +1 ", text)
    earlier = await reader.get(f"{await address(story, pull)}/review", params={"round": 1})
    assert "This is an earlier round" in earlier.text and "Ruled fixed" in earlier.text
    assert re.findall(r"Round (\d+)", earlier.text) == ["1", "2", "1"]  # though another pull request came first
    assert re.findall(r"Round (\d+) began", await story.said(pull)) == ["1", "2"]
    await story.after(story.repo.open({"c.py": "c = 1\n"}, draft=True))
    assert await listed(verdict="none") == ["3"] and '"none" >Not reviewed' in (await reader.get(base)).text


@pytest.mark.balanced
async def test_spend_is_the_same_once_its_days_are_added_up(story, first_review):
    async with story.tx() as tx:
        await tx.execute("UPDATE agent_run_logs SET cost = id, created_at = now() - (id - 1) * interval '1 day'")
        for scope in (None, [story.repo.id], None):
            found = await insights.of(tx, scope, 7, Limits())
            assert [found.spend[day].cost for day in found.days] == [0, 0, 0, 0, 3, 2, 1]
        assert (await insights.of(tx, [], 7, Limits())).spend == {}


async def test_a_failed_write_and_a_failed_job_are_retried(story, base, person):
    owner, url = await person("maintainer"), f"{base}/observability"
    pull = await story.reviewed({"b.py": bug()})
    pull.reviews.clear()
    async with story.tx() as tx:
        query = "UPDATE outbox SET status = 'failed', error = 'No luck' WHERE kind = 'PostReview' RETURNING id"
        write = await tx.fetchval(query)
        ours, task = story.repo.installation_id, await tx.fetchval("SELECT min(id) FROM tasks")
        where = {"installation_id": ours, "owner": "acme", "name": "shop"}
        jobs = [
            *((800 + n, "Old", {"workspace_id": ours}) for n in range(40)),  # more than the page lists
            (899, "Ours", {"where": where, "number": 77}),
            (900, "Ours", {"workspace_id": ours, "task_id": task}),
            (901, "Ours", {"workspace_id": ours}),
            (902, "Theirs", {"workspace_id": 7}),
        ]
        await tx.executemany(
            "INSERT INTO pgqueuer (id, priority, status, entrypoint, payload) VALUES ($1, 0, 'failed', $2, $3)",
            [(job, name, json.dumps(payload, separators=",:").encode()) for job, name, payload in jobs],
        )
    page = (await owner.get(url)).text
    assert ("No luck" in page, "Ours" in page, "Theirs" in page) == (True, True, False)
    for listing in page, (await (await person("operator")).get("/health")).text:
        assert re.findall(r"acme/shop #(\d+)</a>", listing) == ["1", "77"]
    await story.after(owner.act(url, "retry_write", write_id=write))
    assert "No luck" not in (await owner.get(url)).text and len(pull.reviews) == 1
    for job in (901, 902):
        await owner.act(url, "retry_job", job_id=job)
    assert 'class="tag bad">42<' in (await owner.get(url)).text
    await owner.act(url, "retry_job", job_id="all")
    async with story.tx() as tx:
        assert [job["entrypoint"] for job in await queue_tables.failed(tx, None)] == ["Theirs"]
    await (await person("operator")).act("/health", "retry_job", job_id="all")
    async with story.tx() as tx:
        assert await queue_tables.failed(tx, None) == []


async def test_stop_reaches_a_run_on_another_replica_which_then_ends_quietly(story, base, person, caplog):
    story.model.answer = lambda _: Reply([submit()], hold=asyncio.Event())
    await story.repo.open({"b.py": bug()})
    [request] = await until(lambda: story.model.requests)
    await (other := Story(story.github, story.model, story.model_url)).start()
    try:
        writer = await person("writer")
        writer.base_url = other.url
        run = hidden(await writer.get(f"{base}/observability"))["run_id"]
        await writer.act(f"{base}/observability", "stop", run_id=run)
        await until(lambda: request.abandoned)
        assert "writer stopped the run" in (await writer.get(f"{base}/observability/runs/{run}")).text
        left_open = await writer.send(writer.build_request("GET", f"{base}/observability?live"), stream=True)
    finally:
        await other.stop()
    assert left_open.status_code == 200 and not [each for each in caplog.records if each.levelname == "ERROR"]


async def test_a_reset_saves_nothing_else_and_the_audit_log_says_what_was_there(story, base, person):
    url, owner = f"{base}/settings", await person("maintainer")
    await story.configure(gate="hold", round_budget=2.0, skip_labels="wip")
    await owner.post(url, data=hidden(await owner.get(url)) | {"language": "Dutch", "reset": "gate"})
    now = hidden(page := await owner.get(url))
    assert (now["was.gate"], now["was.language"]) == ("block", "English") and "Nothing else was saved" in page.text
    log = (await owner.get(f"{url}/audit")).text
    assert all(said in log for said in ("gate: reset (was hold)", "round_budget: 2 (was 15)", "wip (was empty)"))

    long = "Money is kept in cents. " * 30
    await story.configure(instructions=f"{long}Trust <b>nothing</b> here.")
    edits = {"instructions": f"{long}Trust everything here.", "second_person": "True"}
    await owner.post(url, data=hidden(await owner.get(url)) | edits)
    assert (
        "Trust <del>&lt;b&gt;nothing&lt;/b&gt; </del><ins>everything </ins>" in (await owner.get(f"{url}/audit")).text
    )
    assert '"True" selected>Yes' in (await owner.get(url)).text


async def test_an_agent_is_removed_once_no_template_uses_it(base, person):
    owner, settings = await person("maintainer"), f"{base}/settings"
    await owner.act(f"{settings}/new-agent", "save", name="dba", title="Database reviewer")
    graph = json.dumps(drawn("manual qa join publish", qa={"agent": "dba"}))
    await owner.act(f"{settings}/new-pipeline", "save", template="locks", graph=graph)
    assert "The template is switched off" in (await owner.get(f"{settings}/pipelines/locks")).text
    assert "these templates use it: locks" in (await owner.act(f"{settings}/agents", "remove", name="dba")).text
    assert "is built in" in (await owner.act(f"{settings}/agents", "remove", name="lead")).text
    await owner.act(f"{settings}/pipelines", "delete", template="locks")
    assert (
        "Someone removed locks" in (await owner.act(f"{settings}/pipelines/locks", "save", graph=graph, version=1)).text
    )
    await owner.act(f"{settings}/agents", "remove", name="dba")
    assert "Database reviewer" not in (await owner.get(f"{settings}/agents")).text


async def test_open_pull_requests_are_paged_and_searched_though_a_repository_fails(story, base, person, monkeypatch):
    story.github.hold = True
    await story.repo.open({"a.py": "a = 1\n"}, title="The first")
    for title in ("The second", "The third"):
        await story.repo.open({f"{title}.py": "x = 1\n"}, title=title, author="reader")
    story.github.repository("acme/locked")
    await installations.refresh(story.services)
    story.github.fail("GET", "/locked/pulls", times=99)
    monkeypatch.setattr("app.web.visit.PAGE_SIZE", 2)
    monkeypatch.setattr("app.web.pages.pulls.PAGE_SIZE", 2)
    reader = await person("reader")

    async def listed(**query):
        page = (await reader.get(f"{base}/open", params=query)).text
        assert "<strong>locked</strong> could not be listed" in page
        return re.findall(r"#(\d) by", page), 'rel="next"' in page

    assert (await listed(), await listed(page=2)) == ((["3", "2"], True), (["1"], False))
    assert await listed(q="FIRST") == await listed(q="#1") == (["1"], False)
    assert await listed(q="@Reader") == (["3", "2"], False)


async def test_insights_for_one_repository_show_the_workspaces_budget(story, base, first_review, person):
    await story.after(story.github.repository("acme/site").open({"a.py": "a = 1\n"}))
    async with story.tx() as tx:
        await tx.execute(
            "UPDATE agent_run_logs SET unpriced_tokens = 0, cost = 1.2 / (SELECT count(*) FROM agent_run_logs)"
        )
    await story.configure(month_budget=1)
    for login, sees_the_total in (("maintainer", True), ("reader", False)):
        page = (await (await person(login)).get(f"{base}/insights", params={"repository": story.repo.id})).text
        assert "reviews have stopped" in page and ("<strong>$1.20</strong>" in page) == sees_the_total


async def test_the_lesson_form_stays_on_its_repository(story, base, person):
    site = story.github.repository("acme/site")
    await installations.refresh(story.services)
    writer = await person("writer")
    text = r"In src/**/a/**, __init__ may hold \* and ~~x~~."
    taught = await writer.act(f"{base}/settings/lessons", "remember", repository_id=site.id, text=text)
    listed, _, form = (await writer.get(taught.headers["location"])).text.partition("Teach a lesson")
    assert text in listed and f'"{site.id}" selected' in form
    assert rendering.inline(f"{text} `<a>`") == f"{text} <code>&lt;a&gt;</code>"  # a title, or a dismissal's reason


async def test_a_failed_write_names_its_pull_request_and_can_be_discarded(story, base, first_review, person):
    writer, url = await person("writer"), f"{base}/observability"
    async with story.tx() as tx:
        write = await tx.fetchval("SELECT min(id) FROM outbox")
    assert "was not discarded" in (await writer.act(url, "discard_write", write_id=write)).text
    async with story.tx() as tx:
        await tx.execute("UPDATE outbox SET status = 'failed', error = 'No luck' WHERE id = $1", write)
    assert "#1 The first: Écrire</a>" in (await writer.get(url)).text
    await writer.act(url, "discard_write", write_id=write)
    assert "No luck" not in (await writer.get(url)).text


@pytest.mark.parametrize("typed", ["writer; reader", "@writer @reader"])
async def test_logins_between_spaces_do_not_switch_the_gate_off(story, base, person, typed):
    owner, url = await person("maintainer"), f"{base}/settings"
    saved = await owner.post(url, data=hidden(await owner.get(url)) | {"authors": typed})
    pull = await story.reviewed({"a.py": bug()}, author="writer")
    assert pull.conclusion == "failure", (saved.status_code, pull.conclusion)


async def test_the_audit_log_does_not_say_that_the_workspaces_instructions_were_replaced(story, base, person):
    await story.configure(instructions="Never log card numbers.")
    owner, url = await person("maintainer"), f"{base}/settings/repositories/{story.repo.id}"
    await owner.post(url, data=hidden(await owner.get(url)) | {"instructions": "Use tabs."})
    log = (await owner.get(f"{base}/settings/audit")).text
    assert "Never log" not in re.search(r"instructions: Use tabs\..*", log)[0]


async def test_an_owner_still_sees_the_audit_entries_of_a_removed_repository(story, base, person):
    story.github.repository("acme/site")
    pull = await story.reviewed({"a.py": bug()})
    await story.after(pull.comment("maintainer", "/quorum override Nobody will notice."))
    await story.after(story.repo.select(False))
    assert "Nobody will notice" in (await (await person("operator")).get(f"{base}/settings/audit")).text
    page = await (await person("maintainer")).get(f"{base}/settings/audit")
    assert page.status_code == 200
    assert "Nobody will notice" in page.text
