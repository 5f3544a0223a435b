"""`.github/quorum.yml` at work."""

from app.review.workspace import repository_file
from tests.fakes.panel import bug, diff_of

FILE = ".github/quorum.yml"
SETTINGS = """\ufefflevel: Light\r
language: German\r
ignore: [legacy/]\r
path_levels: {"**/*.py": light, "api/**": balanced}\r
path_instructions: {"api/**": Paginate., "web/**": No jQuery.}\r
reviewers: [{role: auth, scope: "*.sql"}, {role: poet}]\r
"""


async def test_the_base_branchs_file_sets_who_reads_what(story):
    story.repo.advance({FILE: SETTINGS})
    pull = await story.reviewed(
        {"a.py": "a = 1\n", "api/b.py": "b = 1\n", "c.sql": "SELECT 1;\n", "legacy/d.py": bug()}
    )

    assert sorted((request.seat, sorted(diff_of(request))) for request in story.model.requests) == [
        ("architect", ["api/b.py"]),
        ("engineer", ["a.py", "c.sql"]),
        ("engineer", ["api/b.py"]),
        ("qa", ["api/b.py"]),
        ("security", ["c.sql"]),
    ]
    system = story.model.requests[0].system
    assert "in German" in system and "Paginate." in system and "jQuery" not in system
    assert pull.conclusion == "success" and "Not read (ignored): `legacy/d.py`." in pull.page
    assert "asks for `poet`, which no agent matches" in pull.page

    await story.configure(gate="hold")
    await story.after(pull.comment("writer", "/quorum config"))
    table = pull.comments[-1]["body"]
    assert "| `level` | `light` | .github/quorum.yml |" in table and "| `gate` | `hold` | workspace |" in table


async def test_a_change_cannot_configure_its_own_review(story):
    pull = await story.reviewed({FILE: "ignore: ['**']\n", ".gitattributes": "* linguist-generated\n", "a.py": bug()})
    assert pull.conclusion == "failure" and f"The new `{FILE}` is valid" in pull.page
    await story.after(pull.push({FILE: "level: light\nmodel_base_url: https://evil.example\n"}))
    assert "**invalid**:\n\n- Line 2: " in pull.page


async def test_an_invalid_file_is_reported_and_not_applied(story):
    story.repo.advance({FILE: "level: balanced\ngate: sometimes\n"})
    pull = await story.reviewed({"a.py": "a = 1\n"})
    assert story.seats == ["engineer"] and "is invalid:\n\n- Line 2: " in pull.page


async def test_a_pull_request_that_is_left_out_says_why_and_can_be_asked_for(story):
    story.repo.advance({FILE: "skip_authors: [Stranger]"})
    pull = await story.reviewed({"a.py": bug()}, author="stranger")
    assert (pull.conclusion, story.seats) == ("skipped", []) and "by stranger" in pull.check["output"]["title"]
    await story.after(pull.comment("writer", "/review"))
    assert pull.conclusion == "failure"


async def test_being_left_out_does_not_clear_a_serious_finding(story):
    story.repo.advance({FILE: "skip_labels: [wip]"})
    pull = await story.reviewed({"a.py": bug()})
    await story.after(pull.label("wip"))
    await story.after(pull.amend())
    assert (pull.conclusion, story.seats) == ("failure", [])


async def test_a_new_label_starts_the_review_even_if_a_command_saw_it_first(story):
    story.repo.advance({FILE: "labels: [review]"})
    pull = await story.reviewed({"a.py": bug()})
    story.github.hold = True
    await pull.label("review")
    await pull.comment("writer", "/quorum help")
    for delivery in reversed(story.github.deliveries[-2:]):
        await story.after(story.github.redeliver(delivery))
    assert pull.conclusion == "failure"


def test_a_misspelt_key_of_the_environment_is_told_the_right_one():
    [fault] = repository_file.parse("environment:\n  set_up: npm ci\n").faults
    assert "'setup'" in fault.cause
