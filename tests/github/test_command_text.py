import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.github.commands import parsing
from app.github.commands.parsing import spoken
from app.github.commands.verbs import VERBS, Command
from app.review.workspace.settings import ReviewerRequest

SLUG = "acme-quorum"


def parse(body, slug):
    [command] = parsing.parse(body, slug) or [None]
    return command


def review(*roles, **options):
    pairs = (role.partition(":") for role in roles)
    return Command("review", reviewers=[ReviewerRequest(role=r, scope=s or None) for r, _, s in pairs], **options)


COMMANDS = {
    "review": review(),
    "Review FULL Thorough": review(full=True, level="thorough"),
    "review light full": review(full=True, level="light"),
    "review Security:src/Auth/** qa": review("security:src/Auth/**", "qa"),
    "review qa,database: `*.{sql,py}`, qa": review("qa", "database:*.{sql,py}"),
    'review docs:"User Guide/**" and qa please': review("docs:User Guide/**", "qa"),
    "review this please": review(),
    "please review": review(),
    "can you review this PR again?": review(),
    "review this thoroughly for security issues": review("security", level="thorough"),
    "review the error handling, I changed the light theme": review(),
    "ask Why is X None?": Command("ask", "Why is X None?"),
    "dismiss F7 It is Intended": Command("dismiss", "It is Intended", [7]),
    "dismiss [F7] reason": Command("dismiss", "reason", [7]),
    "dismiss f7: reason": Command("dismiss", "reason", [7]),
    "dismiss F7 - why not?": Command("dismiss", "why not?", [7]),
    "dismiss 3 callers check it": Command("dismiss", "3 callers check it"),
    "dismiss f32_max is fine": Command("dismiss", "f32_max is fine"),
    "reopen [f7]": Command("reopen", findings=[7]),
    "dismiss F2 F4 not now": Command("dismiss", "not now", [2, 4]),
    "defer f2, F4 and `F5`, F2: next week": Command("defer", "next week", [2, 4, 5]),
    "dismiss F2, F4 is the cause": Command("dismiss", "F4 is the cause", [2]),
    "dismiss F2: F4 already says so": Command("dismiss", "F4 already says so", [2]),
    "dismiss F3は誤検知です": Command("dismiss", "は誤検知です", [3]),
    "dismiss Ｆ１３　誤検知": Command("dismiss", "誤検知", [13]),
    "defer F2、F3：下周再改": Command("defer", "下周再改", [2, 3]),
    "forget L3を": Command("forget", lesson=3),
    "review कृपया 🙏": review(),
    "reopen F1 F2": Command("reopen", findings=[1, 2]),
    "reopen": Command("reopen"),
    "override: Hotfix": Command("override", "Hotfix"),
    "remember .env is never committed": Command("remember", ".env is never committed"),
    "forget L3": Command("forget", lesson=3),
    "forget 3": Command("forget", lesson=3),
    "pause until Monday": Command("pause"),
    "resume.": Command("resume"),
    "cancel that, I have a fix": Command("cancel"),
    "config": Command("config"),
    "help": Command("help"),
    "": Command("help"),
    "revew": Command("unknown", nearest="review"),
    "dimiss F7 fine": Command("unknown", nearest="dismiss"),
    "hlep": Command("unknown", nearest="help"),
}
OPENINGS = ["/quorum", "/Quorum", f"@{SLUG}", f"@{SLUG.upper()}[bot]", f"@{SLUG},"]


@pytest.mark.parametrize("words", COMMANDS)
def test_each_command_in_each_spelling(words):
    for opening in OPENINGS:
        for form in ("{} {}", "\ufeff   {}\xa0 {} \r\n", "Thanks!\r\n\r\n> old\r\n\r\n{}\t{}<!-- note -->"):
            assert parse(form.format(opening, words), SLUG) == COMMANDS[words]


def test_a_verb_needs_no_space_before_a_script_that_has_none():
    assert parse("/quorum override：緊急", SLUG) == Command("override", "緊急")
    assert parse("/quorum pauseして", SLUG) == Command("pause")
    for sentence in ("overrideは何ですか", "override は何ですか？"):
        assert parse(f"@{SLUG} {sentence}", SLUG) == Command("ask", sentence, implied=True)
    assert parse(f"これは@{SLUG}に聞く", SLUG).verb == "ask"


def test_plain_review():
    assert parse("/review", SLUG) == review()
    assert parse("/REVIEW light qa", SLUG) == review("qa", level="light")


def test_asking_for_help_with_something_is_a_question():
    for opening in OPENINGS:
        assert parse(f"{opening} help me understand this", SLUG).text == "help me understand this"


def test_a_command_owns_the_text_up_to_the_next_one():
    rest = "why?\n```py\nx = '<!-- -->'\n```\n> /quorum override now"
    assert parsing.parse("/quorum defer F1 not\nnow\n/quorum pause", SLUG) == [
        Command("defer", "not\nnow", [1]),
        Command("pause"),
    ]
    assert "at most 20 commands" in parse("/quorum pause\n" * 21, SLUG).problem
    assert parse(f"/quorum ask {rest}<!-- hidden -->", SLUG) == Command("ask", rest)
    assert parse("/quorum dismiss F2\r\nIt\xa0is \r\nintended", SLUG) == Command("dismiss", "It is\nintended", [2])
    assert parse("/quorum review\nthanks for looking", SLUG) == review()
    assert parse(f"@{SLUG} thanks\n/quorum pause", SLUG) == Command("pause")


@pytest.mark.parametrize(
    "sentence",
    [
        *["why is this wrong?", "hello", "confirm that this is safe", "forget it", "cancel is never called"],
        *["config values are read twice", "override of equals lacks a hash", "remember when this broke?"],
        *["review comments are wrong", "can you override this?", "as I said, no", "resume logic looks off"],
        *["prove that this is safe", "provide an example"],
        *["dismiss F1?", "dismiss F1 or should I fix it?", "override?", "accept?", "pause?"],
    ],
)
def test_a_sentence_after_a_mention_is_a_question(sentence):
    assert (
        parse(f"@{SLUG} {sentence}", SLUG)
        == parse(f"@{SLUG}\n{sentence}", SLUG)
        == Command("ask", sentence, implied=True)
    )


def test_a_mention_within_a_line_asks_with_the_whole_text():
    body = f"This looks odd.\nWhat does @{SLUG} review here?"
    assert parse(body, SLUG) == Command("ask", body, implied=True)


@pytest.mark.parametrize(
    "form",
    [
        *["> {}", "> quoted\n{}", "```\n{}\n```", "~~~\n{}", "text\n\n    {}", "\t{}", "`{}`", "`\n{}\n`"],
        *["- a\n  ```\n  {}\n  ```", "<!--\n{}\n-->", "a <!--\n{}\n-->", "<!--\n\n{}", "<pre>\n{}\n</pre>"],
        "<blockquote>\n\n{}\n\n</blockquote>",
    ],
)
def test_quotations_code_and_hidden_text_are_ignored(form):
    for command in ("/quorum override x", f"@{SLUG} review", "/review"):
        assert parse(form.format(command), SLUG) is None


@pytest.mark.parametrize(
    "body", ["", "try /quorum review", "/quorums", "/reviewer", "/review/a.py", f"@{SLUG}-2 review", f"me@{SLUG}.test"]
)
def test_other_text_is_no_command(body):
    assert parse(body, SLUG) is None


@pytest.mark.parametrize(
    "words",
    [
        *["ask", "dismiss", "dismiss F7:", "override <!-- why -->", "remember", "forget", "forget F3"],
        *["forget " + "9" * 30, "review light thorough", "review qa:../x", "review --model=x", "review gate=hold"],
        *["override ?", "override --help", "dismiss F1 --help", "dismiss F1?", "accept -h", "forget L1 L2"],
        *["accept F1", "accept the risk in f1", "dismiss F1? Not sure.", "dismiss F1?!", "override ? Is that it"],
        *["override help", "forget L3 --help", "forget L3?"],
        "review " + " ".join(f"role{n}" for n in range(21)),
    ],
)
def test_a_problem_shows_the_right_form(words):
    command = parse(f"/quorum {words}", SLUG)
    assert command.problem.endswith(f"Write `/quorum {VERBS[words.split()[0]].form}`.")
    assert (command.reviewers, command.level, command.lesson) == ([], None, None)


def test_spoken_leaves_out_quotations_and_html_comments():
    assert spoken("> F7 says\r\n> this\r\nIt is fine<!-- x -->: `<!-- -->`\r\n") == "It is fine: `<!-- -->`"
    assert spoken("```\n> 1\n```\nwhy is <!-- dropped?") == "```\n> 1\n```\nwhy is <!-- dropped?"


FRAGMENTS = [
    *OPENINGS,
    *VERBS,
    *" \n\r\t\xa0\0\ud800`>:,?{*[",
    " ",
    " ",
    "\n",
    "```",
    "<!--",
    "-->",
    "F7",
    "qa",
    "full",
]
bodies = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


@settings(max_examples=400)
@given(st.sampled_from(["", *OPENINGS]), bodies)
def test_any_comment_gives_whole_commands_or_none(opening, rest):
    commands = parsing.parse(f"{opening} {rest}", SLUG)
    assert commands or not opening.startswith("/")
    for command in commands:
        assert command.verb in VERBS or command.nearest in VERBS
        assert command.text or command.problem or command.verb not in ("ask", "dismiss", "override", "remember")
        assert b"\0" not in command.text.encode()
        assert all(reviewer.prompt_override is None for reviewer in command.reviewers)


@settings(max_examples=200)
@given(bodies)
def test_a_quoted_comment_says_nothing(body):
    quoted = "\n".join(f"> {line}" for line in body.splitlines())
    assert (parse(quoted, SLUG), spoken(quoted)) == (None, "")


@pytest.mark.parametrize(
    "text",
    [
        "dismiss F1 ?. already guards against null",
        "remember `??` is preferred to || here",
        "dismiss F1 -h is handled by argparse",
    ],
)
def test_a_reason_may_begin_with_an_operator(text):
    assert not parse(f"/quorum {text}", "quorum").problem


@pytest.mark.parametrize(
    "text", ["override?? what does that do", "override --help please", "dismiss F1 ?? why would I"]
)
def test_a_question_that_goes_on_is_no_reason(text):
    assert parse(f"/quorum {text}", "quorum").problem
