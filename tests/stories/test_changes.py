"""People are told what a pull request changes, and it stays true as the pull request moves."""

from tests.fakes.model import Reply, submit
from tests.fakes.panel import diff_of, panel, scripted
from tests.mcp.agents import agent_of

LONG = "".join(f"line_{n} = {n}\n" for n in range(1, 61))
AS_COMMENT = {".github/quorum.yml": "summary: comment\n"}
TAX = {"tax.py": "RATE = 0.2  # quietly changes: Tax is added.\n"}


def edited(text, **lines):
    for name, remark in lines.items():
        text = text.replace(f"{name} = ", f"{name} = 0  # {remark}\nold_{name} = ")
    return text


def told(text):
    """The lines under the heading."""
    section = text.partition("### What changes\n")[2].partition("\n### ")[0].partition("<sub>")[0]
    return [line for line in section.split("\n") if line]


def in_check(pull):
    return told(pull.check["output"]["summary"])


def link(pull, path, line):
    return f"([`{path}:{line}`]({pull.repo.html_url}/blob/{pull.head}/{path}#L{line}))"


async def test_an_entry_follows_its_code_and_goes_with_it(story):
    story.repo.advance({"long.py": LONG})
    first = edited(LONG, line_10="changes: Ten is nought.", line_40="quietly changes: Forty is nought.")
    pull = await story.reviewed({"long.py": first})
    assert pull.conclusion == "success" and not pull.comments
    assert in_check(pull) == [
        f"- **Not in the description:** Forty is nought. {link(pull, 'long.py', 41)}",
        f"- Ten is nought. {link(pull, 'long.py', 10)}",
    ]

    story.repo.advance({"long.py": "import os\n" + LONG})
    await story.after(pull.rebase())
    assert story.seats == [] and in_check(pull)[1] == f"- Ten is nought. {link(pull, 'long.py', 11)}"

    await story.after(pull.push({"long.py": "import os\n" + first.replace("Ten is nought", "Ten is zero")}))
    assert "Forty" not in diff_of(story.model.requests[0])["long.py"]
    assert in_check(pull) == [
        f"- **Not in the description:** Forty is nought. {link(pull, 'long.py', 42)}",
        f"- Ten is zero. {link(pull, 'long.py', 11)}",
    ]

    await story.after(pull.push({"long.py": "import os\n" + edited(LONG, line_10="changes: Ten is zero.")}))
    assert in_check(pull) == [f"- Ten is zero. {link(pull, 'long.py', 11)}"]


async def test_an_edited_description_is_not_said_to_leave_anything_out(story):
    story.repo.advance(AS_COMMENT)
    pull = await story.reviewed(TAX)
    assert pull.page.count("Not in the description") == 2
    await story.after(pull.edit(body="Adds tax."))
    assert in_check(pull) == told(pull.comments[0]["body"]) == [f"- Tax is added. {link(pull, 'tax.py', 1)}"]
    assert (story.seats, pull.conclusion, len(pull.checks)) == ([], "success", 1)


async def test_the_comment_is_posted_once_and_kept_true(story):
    story.repo.advance(AS_COMMENT)
    story.github.fail("POST", "/issues/1/comments", when="after")
    pull = await story.reviewed(TAX)
    await story.after(pull.push({"fee.py": "FEE = 1  # changes: A fee is charged.\n"}))
    [comment] = pull.comments
    assert told(comment["body"]) == in_check(pull) and len(in_check(pull)) == 2 and pull.head[:7] in comment["body"]

    await story.after(pull.push({"tax.py": None, "fee.py": None}))
    assert [told(comment["body"]) for comment in pull.comments] == [["Nothing differs from `main`."]]


async def test_a_coding_agent_is_told_too(story):
    pull = await story.reviewed(TAX)
    async with agent_of(story) as agent:
        standing = await agent.call("wait_for_verdict", space_id=await agent.space(pull))
    assert standing["changes"]["entries"] == [
        {"text": "Tax is added.", "path": "tax.py", "line": 1, "removed": False, "not_in_description": True}
    ]


async def test_a_change_with_nothing_to_tell_gets_no_comment(story):
    story.repo.advance(AS_COMMENT)
    pull = await story.reviewed({"logo.png": b"\x89PNG\0"})
    assert pull.conclusion == "success" and not pull.comments


async def test_one_reviewer_speaks_for_a_hunk_and_a_full_review_speaks_anew(story):
    def saying(text):
        return [[submit(changes=[{"path": "a.py", "text": text, "in_description": True}])]]

    story.repo.advance({".github/quorum.yml": "level: thorough\n"})
    story.model.answer = scripted(qa=saying("By qa."), engineer=saying("By the engineer."))
    pull = await story.reviewed({"a.py": "a = 1\n"})
    assert in_check(pull) == [f"- By the engineer. {link(pull, 'a.py', 1)}"]
    story.model.answer = scripted(engineer=saying("Again."))
    await story.after(pull.press("full"))
    assert in_check(pull) == [f"- Again. {link(pull, 'a.py', 1)}"]


async def test_a_models_words_stay_text_and_a_bad_entry_changes_no_verdict(story):
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    sent = [
        {"path": "nowhere.py:3", "text": f"Ask @team\n# now <img src=x> {token}", "in_description": True},
        {"path": "cart.py", "text": "The cart is gone.", "in_description": True},
        {"path": 7, "text": ["no"]},
    ]
    story.model.answer = scripted(engineer=[[submit(changes=sent, mechanical=["../**", "{" * 600])]])
    pull = await story.reviewed({"cart.py": None})
    unlinked, removed = in_check(pull)
    assert (pull.conclusion, story.seats) == ("success", ["engineer"]) and token not in pull.page
    assert unlinked.startswith("- Ask `@team` # now &lt;img src=x> ") and unlinked.endswith("(`nowhere.py`)")
    assert removed == f"- The cart is gone. ([`cart.py`]({pull.repo.html_url}/blob/{story.repo.main}/cart.py#L1))"


async def test_a_large_change_in_several_parts_fits_one_screen(story):
    def engineer(request):
        *_, (_, sent) = panel(request).calls
        return Reply([submit(changes=sent["changes"][:6], mechanical=["locales/"])])

    filler = "".join(f"value_{n} = 'some words to fill the line with'\n" for n in range(70))
    files = {f"shop/p{n % 7}/m{n}.py": f"{filler}m = {n}  # changes: Sets {n}.\n" for n in range(70)}
    files |= {f"tests/test_{n}.py": f"t = {n}\n" for n in range(20)}
    files |= {f"locales/l{n}.py": f"hello = {n}\n" for n in range(13)} | {"logo.png": b"\x89PNG\0"}
    story.model.answer = scripted(engineer=engineer)
    pull = await story.reviewed(files)
    lines = in_check(pull)
    assert len(story.seats) > 1 and lines[8] == f"<details><summary>{6 * len(story.seats) - 8} more</summary>"
    end, order, mechanical = lines[-3:]
    assert end == "</details>" and order.endswith(" more files, `tests/` (20 files).")
    assert order.startswith("**Read in this order:** the files above, then `shop/p1/` (10 files), ")
    assert mechanical == "**Mechanical:** `locales/` (13 files), `logo.png`."
