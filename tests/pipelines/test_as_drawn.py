"""A template does what it says, or is refused when it is saved."""

import pytest

from app.pipelines import exchange
from app.pipelines.validation import Invalid
from app.review.tasks.comment import filled
from app.review.workspace import template_actions
from tests.fakes.panel import report, scripted
from tests.pipelines.drawing import installed, runs_of, use
from tests.pipelines.test_comments import texts

CLEAN = {"shop/tax.py": "RATE = 0.2\n"}
RELEASES = """name: releases
nodes:
  - {id: opened, type: trigger, event: ExternalPrDetected, filters: {branches: [3.9, 3.10]}}
  - {id: qa, type: reviewer, agent: qa}
  - {id: publish, type: publish}
edges: [{source: opened, target: qa}, {source: qa, target: publish}]
"""


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ({"gate": {"key": "author", "value": "dependabot[bot]"}}, "choose the test"),
        ({"gate": {"paths": ["!docs/**"]}}, "only takes paths out"),
        ({"gate": {"paths": ["*.js, *.ts, *.go, *.rb, *.py"]}}, "more than 4"),
        ({"qa": {"scope": "shop/**, ../shared/**"}}, "top of the repository"),
    ],
)
async def test_a_setting_that_would_do_nothing_is_refused(story, node, words):
    with pytest.raises(Invalid, match=words):
        await use(story, "opened gate:yes qa publish", **{"gate": {"paths": ["**"]}} | node)


@pytest.mark.parametrize("scope", ["!tests/**", "*.js, *.ts, *.go, *.rb, *.py"])
async def test_a_scope_may_leave_out_paths_or_list_many(story, scope):
    await use(story, "opened qa publish", qa={"scope": scope})
    assert ((await story.reviewed(CLEAN)).conclusion, story.seats) == ("success", ["qa"])


async def test_a_branch_that_looks_like_a_number_keeps_its_name(story):
    await installed(story)
    async with story.tx() as tx:
        await template_actions.switch(
            tx, "maintainer", await template_actions.import_(tx, "maintainer", RELEASES), True
        )
    story.repo.advance({"old.py": "old = 1\n"}, "3.10")
    pull = await story.reviewed(CLEAN, base="3.10")
    assert (pull.conclusion, story.seats) == ("success", ["engineer", "qa"])
    assert exchange.load(RELEASES)[1].triggers[0].filters.branches == ["3.9", "3.10"]


async def test_a_summary_outlives_a_review_with_nothing_new_to_read(story):
    await use(story, "opened qa note publish", "updated qa", note={"text": "{{reviewer_findings.summary}}"})
    pull = await story.reviewed(CLEAN)
    [summary] = texts(pull)
    await story.after(pull.comment("maintainer", "/quorum review"))
    assert summary in texts(pull)


def test_a_value_in_an_html_attribute_is_part_of_the_address():
    text = '<p><a href="https://ci.example/{{head_ref}}">Log</a></p>'
    assert filled(text, {"head_ref": "topic"}) == '<p><a href="https://ci.example/topic">Log</a></p>'


async def test_a_file_that_leaves_a_scope_is_read_by_its_reviewer(story):
    lines = "".join(f"step_{number} = {number}\n" for number in range(30))
    story.repo.advance({"src/auth/login.py": lines})
    await use(
        story,
        "opened gate:yes security publish",
        alone=False,
        gate={"paths": ["src/auth/**"]},
        security={"scope": "src/auth/**"},
    )
    story.model.answer = scripted(security=[[report("src/web/entry.py", "ok = True", "Check the tenant")]])
    pull = await story.reviewed({"src/auth/login.py": None, "src/web/entry.py": lines + "ok = True\n"})
    assert pull.conclusion == "failure"
    [run] = await runs_of(story, pull)
    assert run.steps["security"].output["findings"]


def test_a_value_before_an_arrow_in_html_is_text():
    text = "<details><summary>{{pr_title}} -> {{base_ref}}</summary>\n\nMore\n\n</details>"
    assert "Fix the tax" in filled(text, {"pr_title": "Fix the tax", "base_ref": "main"})
