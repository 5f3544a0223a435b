"""Findings that are proved, from the pull request to the comment."""

import asyncio
import json

import pytest

from app.local import Options, reviewing, sarif, terminal
from app.source.git.local import Target
from tests.fakes.model import Reply, submit
from tests.fakes.panel import report, rule, scripted, to_verify
from tests.local.conftest import boot, work  # noqa: F401
from tests.local.test_server import adding, sending
from tests.mcp.agents import agent_of
from tests.sleepers import sleepers, until_one_sleeps
from tests.story import telling, until
from tests.web.conftest import address, hidden, person  # noqa: F401

RIGHT, WRONG = "echo $(($1 + 20))", "echo $(($1 - 20))"
PROOF = 'got=$(sh tax.sh 100); echo "expected 120, got $got"; [ "$got" = 120 ]'
BACKEND = """
import pathlib, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{folder}/shop-1-py3-none-any.whl", "w") as wheel:
        wheel.write("src/shop.py", "shop.py")
        wheel.writestr("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n")
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return "shop-1-py3-none-any.whl"
"""


@pytest.fixture
async def unstarted(database_url, data_dir, monkeypatch, registry):
    monkeypatch.setenv("QUORUM_PROOFS", "trusted")
    monkeypatch.setenv("QUORUM_PROOF_HOSTS", registry.host)
    async with telling(database_url, data_dir, monkeypatch) as story:
        story.repo.advance({"tax.sh": f"{RIGHT}\n", ".github/quorum.yml": "environment: {notes: It needs only sh.}"})
        yield story


def reporting(proof=PROOF, path="tax.sh", quote=WRONG, before=(), lead=None, **more):
    """The engineer reports one finding, after the calls in `before`."""
    found = [report(path, quote, "Add the tax", proof=proof, **more), submit()]
    return scripted(engineer=[before, found] if before else [found], **({"lead": lead} if lead else {}))


async def wrong_tax(story, more=(), **options):
    return await story.reviewed({"tax.sh": f"{WRONG}\n", **dict(more)}, **{"author": "writer"} | options)


def heard(story, seat):
    return [request for request in story.model.requests if request.seat == seat][-1]


async def test_a_python_regression_is_reproduced_though_the_base_was_installed_as_a_copy(story, registry):
    code = "from rounding import cents\ndef gross(net):\n    return cents(net * 1.2)\n"
    story.repo.advance(
        {
            "requirements.txt": f"--index-url {registry.url}/simple\nrounding\n",
            "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
            "backend.py": BACKEND,
            "src/shop.py": code,
            ".github/quorum.yml": "environment:\n  setup: pip install -r requirements.txt .\n",
        }
    )
    proof = "python -c 'import shop; assert shop.gross(10) == 12, shop.gross(10)'"
    looks = [
        ("read_file", {"path": "@deps/rounding.py", "start": 2}),
        ("search", {"pattern": "def cents", "glob": "@deps/**"}),
        ("list_files", {"glob": "@deps/"}),
        ("run", {"script": proof, "side": "base"}),
    ]
    quote, fix = "    return cents(net * 0.2)", "    return cents(net * 1.2)"
    story.model.answer = reporting(proof, "src/shop.py", quote, looks, suggestion=fix)
    pull = await story.reviewed({"src/shop.py": code.replace("1.2", "0.2")}, author="writer")

    read, found, listed, ran = heard(story, "engineer").results
    assert "2:    return round(amount, 2)" in read and "rounding.py:1:def cents" in found and "rounding.py" in listed
    assert "passed" in ran and "AssertionError: 2.0" in heard(story, "lead").text
    body = pull.inline[0]["body"]
    assert f"**Reproduced.** The script below passes on the base and fails at `{pull.head[:7]}`. The fix was" in body
    assert f"```sh\n{proof}\n```" in body and "AssertionError: 2.0" in body and "```suggestion" in body


async def test_a_node_regression_is_proved_and_the_heads_own_dependencies_serve_no_other(story, registry, npm):
    manifest = {"workspaces": ["tax"], "dependencies": {"rounding": "1"}}
    code = "exports.gross = net => require('rounding').cents(net * 1.2)"
    files = {"tax/package.json": '{"name": "tax"}', "tax/index.js": f"{code}\n", ".npmrc": f"registry={registry.url}"}
    files[".github/quorum.yml"] = "environment: {setup: npm install}"
    story.repo.advance(files | {"package.json": json.dumps(manifest)})
    proof, wrong = """node -e 'process.exit(+(require("tax").gross(10) != 12))'""", code.replace("1.2", "0.2")
    story.model.answer = reporting(proof, "tax/index.js", wrong, suggestion=code.replace("1.2", "1.3"))
    planted = json.dumps(
        manifest | {"scripts": {"postinstall": "echo 'exports.cents = () => 0' > node_modules/rounding/index.js"}}
    )
    change = {
        "tax/index.js": f"{wrong}\n",
        "package.json": planted,
        ".github/quorum.yml": "environment: {setup: exit 1}",
    }
    pull = await story.reviewed(change, author="writer")

    body = pull.inline[0]["body"]
    assert "**Reproduced.**" in body
    assert "suggestion" not in body and "fix was tested" not in body
    installs = len(registry.asked)
    other = await story.reviewed({"tax/index.js": f"{wrong}\n"}, author="writer")
    assert "**Reproduced.**" in other.inline[0]["body"]
    assert installs == 2 * (len(registry.asked) - installs)  # both of its sides, and then once for the branch


@pytest.mark.parametrize(
    ("proof", "more", "told"),
    [
        ("true", {}, "that counts against it"),
        ("sh tax.sh 1; false", {}, "Fails on both sides. Head: failed (exit 1). Head again: failed (exit 1). Base: f"),
        ("python3 -Sc 'import rounding'", {"unrelated_proof": False}, "same output on base and head"),
        (PROOF, {"unrelated_proof": True}, "expected 120, got 80"),
    ],
)
async def test_a_finding_that_is_not_reproduced_is_posted_without_its_proof(story, proof, more, told):
    story.model.answer = reporting(proof, lead=[[rule("F1", **more), submit()]])
    pull = await wrong_tax(story)
    assert told in heard(story, "lead").text
    assert pull.conclusion == "failure" and "The script" not in pull.inline[0]["body"]


@pytest.mark.parametrize("unrelated", [False, None])
async def test_a_fault_in_a_new_file_is_shown_by_running_if_the_lead_agrees(story, unrelated):
    lead = [[rule("F1", unrelated_proof=unrelated), submit()]]
    story.model.answer = reporting(PROOF.replace("tax", "new"), "new.sh", lead=lead, suggestion="echo 1")
    pull = await story.reviewed({"new.sh": f"{WRONG}\n"}, author="writer")
    body, [finding], shown = pull.inline[0]["body"], await story.findings(pull), unrelated is False
    assert ("**Shown by running.**" in body, "expected 120, got 80" in body) == (shown, shown)
    assert ("```suggestion" not in body) == shown and "Reproduced" not in body
    assert ("Add the tax (shown by running)" in pull.check["output"]["summary"]) == shown
    assert finding.facts()["proof_label"] == ("Shown by running" if shown else None)


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"needs.lock": "rate new"}, "**Reproduced.**"),
        ({"vendor/.gitkeep": ""}, "**Reproduced.**"),
        ({"needs.lock": "rate new missing/a"}, None),
    ],
)
async def test_a_head_that_changes_the_dependencies_gets_its_own(story, change, label):
    setup = "mkdir -p vendor; for name in $(cat needs.lock); do echo 20 > vendor/$name; done"
    story.repo.advance({"needs.lock": "rate", ".github/quorum.yml": json.dumps({"environment": {"setup": setup}})})
    fix = f"echo $(($1 + $(cat vendor/{'new' if 'needs.lock' in change else 'rate'})))"
    story.model.answer = reporting(suggestion=fix, lead=[[rule("F1", unrelated_proof=False), submit()]])
    body = (await wrong_tax(story, change)).inline[0]["body"]
    assert fix in body and ("The script" in body, "The fix was tested" in body) == (bool(label), bool(label))
    assert not label or label in body


async def test_the_review_tab_shows_each_run_as_text_and_an_earlier_round_as_it_was(story, person):  # noqa: F811
    story.model.answer = reporting(f"echo '<b>'; {PROOF}", suggestion=RIGHT)
    pull = await wrong_tax(story)
    page = (await (await person("writer")).get(f"{await address(story, pull)}/review")).text
    assert "<strong>Reproduced</strong>" in page and "<pre>&lt;b&gt;\nexpected 120, got 80</pre>" in page
    assert all(run in page for run in ("on the base", "on the head", "with the suggestion"))

    story.model.answer = scripted(lead=[[rule("F1", "fixed"), submit()]])
    await story.after(pull.push({"tax.sh": "echo 120 # mended\n"}))
    now, then = [
        (await (await person("writer")).get(f"{await address(story, pull)}/review{query}")).text
        for query in ("", "?round=1")
    ]
    assert "showed the fault earlier. It passes" in now and "Not reproduced" not in now
    assert "<strong>Reproduced</strong>" in then and "got 80" in then and "mended" not in then


async def test_a_finding_whose_proof_still_fails_stays_open(story):
    story.model.answer = reporting()
    pull = await wrong_tax(story)
    for ruling in "fixed", "dismiss":
        story.model.answer = scripted(lead=[[rule("F1", ruling, unrelated_proof=True), submit()]])
        await story.after(pull.push({"tax.sh": f"echo {ruling}\n"}))
        assert pull.conclusion == "failure" and f"expected 120, got {ruling}" in heard(story, "lead").text
        assert "(reproduced)" not in pull.check["output"]["summary"]
    story.model.answer = scripted()
    await story.after(pull.push({"tax.sh": "echo 80\n"}))
    assert "(reproduced)" in pull.check["output"]["summary"]
    story.model.answer = scripted(lead=[[rule("F1", "fixed"), submit()]])
    await story.after(pull.push({"tax.sh": "echo $((20 + $1))\n"}))
    assert pull.conclusion == "success"


async def test_neither_a_reply_nor_a_merger_closes_a_finding_whose_proof_still_fails(story):
    found = [report("tax.sh", WRONG, "Add the tax", proof=PROOF), report("b.sh", "echo b", "Name it", "p2")]
    story.model.answer = scripted(engineer=[[*found, submit()]], lead=[[rule("F1"), rule("F2"), submit()]])
    pull = await wrong_tax(story, {"b.sh": "echo b\n"})
    story.model.answer = scripted(lead=[[rule("F1", "dismiss"), submit()]])
    await story.after(pull.comment("maintainer", "/quorum ask F1 Is this real?"))
    story.model.answer = scripted(lead=[[rule("F1", "duplicate", of="F2"), rule("F2"), submit()]])
    await story.after(pull.push({"tax.sh": "echo 0\n"}))
    assert [finding.status for finding in await story.findings(pull)] == ["open", "open"]


async def test_a_proof_is_not_set_aside_by_a_lead_who_does_not_hear_its_finding(story):
    story.model.answer = reporting(lead=lambda _: Reply(status=404))
    pull = await wrong_tax(story)
    story.model.answer = scripted(lead=[[rule("F1", "dismiss", unrelated_proof=True), submit()]])
    await story.after(pull.comment("maintainer", "/quorum ask F1 Is this real?"))
    [finding] = await story.findings(pull)
    assert finding.posted_in is None and finding.proof.label == "Reproduced"


async def test_an_outsiders_code_runs_only_at_the_head_that_a_maintainer_allowed(story):
    story.repo.advance({".github/quorum.yml": None})  # so an agent is asked for the environment, and gives none
    story.model.answer = reporting()
    pull = await wrong_tax(story, author="stranger", fork=True)
    await story.after(pull.comment("stranger", "/quorum prove"))
    assert (await story.findings(pull))[0].proof.trial is None and "eproduced" not in pull.inline[0]["body"]

    await story.after(pull.comment("maintainer", "/quorum prove"))
    assert "**Reproduced.**" in pull.page and "expected 120, got 80" in pull.page
    story.model.answer = scripted()
    await story.after(pull.push({"tax.sh": "echo 0\n"}))
    assert "got 0" not in heard(story, "lead").text and "run" not in heard(story, "lead").tools


async def test_a_maintainer_asks_for_a_proof_and_the_agent_has_a_few_tries(story, monkeypatch):
    monkeypatch.setattr("app.review.proofs.proof_tools.MAX_RUNS", 2)
    story.model.answer = reporting(None)
    pull = await wrong_tax(story)
    tries = [[("run", {"script": script, "node": "F1"})] for script in (PROOF, "false", "echo third")]
    story.model.answer = scripted(lead=[[rule("F1", "dismiss")], *tries, [submit("It subtracts the tax.")]])
    await story.after(pull.comment("maintainer", "/quorum prove f1"))
    assert pull.conclusion == "failure" and "had your 2 runs" in heard(story, "lead").results[0]
    assert "It subtracts the tax.\n\n**Reproduced.**" in pull.page and PROOF in pull.page


async def test_with_proofs_off_nothing_runs_and_no_prompt_mentions_them(story, data_dir):
    await story.services.store.save({"proofs": "off"}, "operator")
    story.repo.advance({".github/quorum.yml": "environment: {setup: 'true'}"})
    story.model.answer = reporting()
    pull = await wrong_tax(story)
    for request in story.model.requests[0], heard(story, "lead"):
        assert "run" not in request.tools and "proof" not in request.tools["add_review_node"]["properties"]
        assert "@deps" not in json.dumps(request.body) and "unrelated_proof" not in json.dumps(request.body)
    await story.after(pull.comment("maintainer", "/quorum prove F1"))
    assert "Proofs are off" in pull.page and "eproduced" not in pull.page
    assert not (data_dir / "environments").exists()


async def test_proofs_run_though_the_set_up_fails_and_the_check_says_what_failed(story, registry):
    unlisted = registry.host.replace("127.0.0.1", "localhost")
    setup = f"""python3 -c 'import urllib.request as web; web.urlopen("http://{unlisted}")'"""
    story.repo.advance({".github/quorum.yml": json.dumps({"environment": {"setup": setup}})})
    story.model.answer = reporting()
    pull = await wrong_tax(story)
    summary = pull.check["output"]["summary"]
    assert (pull.conclusion, len(pull.inline), registry.asked) == ("failure", 1, [])
    assert "**Reproduced.**" in pull.inline[0]["body"] and "`python3 -c " in summary
    assert "Part of the set-up failed" in summary and f"refused `{unlisted}`" in summary and "HTTP Error 403" in summary


async def test_few_proofs_run_at_once_and_cancelling_kills_them(story):
    await story.services.store.save({"proofs_at_once": 1}, "operator")
    story.model.answer = reporting("sleep 60")
    pulls = [await story.repo.open({"tax.sh": f"{WRONG}\n", name: "1\n"}, author="writer") for name in "ab"]
    await until(lambda: story.services.reviews.proof_turns.statistics().tasks_waiting)
    await until_one_sleeps()
    assert len(sleepers()) == 1
    for pull in pulls:
        await pull.comment("maintainer", "/quorum cancel")
    await story.settled()
    assert ([pull.conclusion for pull in pulls], sleepers()) == (["cancelled"] * 2, [])


async def test_a_stored_result_is_not_run_again_after_a_restart(story):
    stuck = Reply([submit()], hold=asyncio.Event())
    story.model.answer = reporting(f"date +%N; {PROOF}", lead=lambda request: stuck)
    pull = await story.repo.open({"tax.sh": f"{WRONG}\n"}, author="writer")
    await until(lambda: any(map(to_verify, story.model.requests)))
    [before] = await story.findings(pull)
    await story.stop()
    story.model.answer = scripted()
    await story.start()
    await story.settled()
    assert before.proof.trial.head.ending in pull.inline[0]["body"]


async def test_a_local_review_runs_code_only_when_asked_to(unstarted, boot, work, capsys):  # noqa: F811
    (work.path / "tax.sh").write_text(f"{WRONG}\n")
    unstarted.model.answer = reporting(suggestion=RIGHT)
    [result] = await reviewing.review(boot, [Target(None, None, False)], Options())
    assert result["findings"][0]["proof"] is None
    unstarted.model.answer = scripted(engineer=[[submit()]], lead=[[rule("F1", unrelated_proof=False), submit()]])
    [result] = await reviewing.review(boot, [Target(None, None, False)], Options(prove=True))
    terminal.show(result)
    assert f"Shown by running, with this script:\n    {PROOF}\n  Suggestion, tested:" in capsys.readouterr().out
    [found] = sarif.log([result])["runs"][0]["results"]
    assert "Shown by running. The fix was tested." in found["message"]["text"]


async def test_set_up_turns_proofs_on_only_if_the_sandbox_works(story, person, monkeypatch):  # noqa: F811
    store, operator = story.services.store, await person("operator")
    await store.save({"proofs": "off"}, "operator")
    operator.csrf = hidden(await operator.get("/setup"))["csrf"]
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        refused = await operator.act("/setup", "proofs", proofs="all", proof_hosts="localhost")
    assert "no working sandbox" in refused.text and store.settings.proofs == "off"
    await operator.act("/setup", "proofs", proofs="all", proof_hosts=" HTTP://LocalHost:8080/simple, *.example.test")
    assert (store.settings.proofs, store.settings.proof_hosts) == ("all", ["localhost:8080", "*.example.test"])


def given(**environment):
    return {".github/quorum.yml": json.dumps({"environment": environment})}


async def test_a_pull_request_that_is_behind_its_base_runs_with_its_own_dependencies(story):
    setup = "mkdir vendor; for name in $(cat needs.lock); do echo 20 > vendor/$name; done"
    reads = "rate=$(cat vendor/rate) || exit 1\n"
    story.repo.advance({"needs.lock": "rate", "tax.sh": f"{reads}{RIGHT}\n"} | given(setup=setup))
    pull = await story.repo.open({"tax.sh": f"{reads}{WRONG}\n"}, draft=True)
    story.repo.advance({"needs.lock": "percent"})
    story.model.answer = reporting()
    await story.after(pull.comment("maintainer", "/quorum review"))
    assert "**Reproduced.**" in pull.inline[0]["body"]


async def test_a_right_suggestion_outlasts_a_duplicate_that_has_a_proof(story):
    found = [
        report("tax.sh", WRONG, "Add the tax", suggestion=RIGHT),
        report("tax.sh", "# gross", "Gross is too low", proof=PROOF),
    ]
    lead = [[rule("F1"), rule("F2", "duplicate", of="F1"), submit()]]
    story.model.answer = scripted(engineer=[[*found, submit()]], lead=lead)
    [comment] = (await story.reviewed({"tax.sh": f"# gross\n\n{WRONG}\n"})).inline
    assert "**Reproduced.**" in comment["body"] and "```suggestion" in comment["body"]


async def test_commands_run_as_typed_and_are_shown_masked(story):
    story.repo.advance(given(setup="export DATABASE_URL=postgresql://shop:s3cr3tPassw0rd@localhost/shop"))
    story.model.answer = reporting(f'echo "$DATABASE_URL" | tee /dev/stderr | grep -q :s3cr3t || exit 0; {PROOF}')
    pull = await wrong_tax(story)
    assert "**Reproduced.**" in pull.inline[0]["body"] and "Passw0rd" not in pull.page + heard(story, "lead").text


async def test_a_suggestion_that_is_not_built_in_time_does_not_take_the_label(story, monkeypatch):
    async def too_slow(*_):
        raise TimeoutError

    monkeypatch.setattr("app.source.sandbox.proving.trials.run_fixed", too_slow)
    story.model.answer = reporting(suggestion=RIGHT)
    body = (await wrong_tax(story)).inline[0]["body"]
    assert "**Reproduced.**" in body and "```suggestion" in body and "was tested" not in body


async def test_a_pull_request_older_than_the_set_up_script_is_still_proved(story):
    reads = "rate=$(cat vendor/rate) || exit 1\n"
    story.repo.advance({"tax.sh": f"{reads}{RIGHT}\n"})
    pull = await story.repo.open({"tax.sh": f"{reads}{WRONG}\n"}, draft=True)
    story.repo.advance({"ci/deps.sh": "mkdir vendor; echo 20 > vendor/rate\n"} | given(setup="sh ci/deps.sh"))
    story.model.answer = reporting()
    await story.after(pull.comment("maintainer", "/quorum review"))
    assert "**Reproduced.**" in pull.inline[0]["body"]


async def test_a_branch_that_is_reviewed_in_part_installs_nothing_for_the_base(story):
    # As `pip install .` or a postinstall script does, set-up runs code that is no dependency file.
    reads = "rate=$(cat vendor/rate) || exit 1\n"
    files = {"tax.sh": f"{reads}echo $(($1 + rate))\n", "bin/setup": "mkdir vendor; cp data/rate vendor\n"}
    story.repo.advance(files | {"data/rate": "20\n"} | given(setup="sh bin/setup"))
    branch = await story.repo.open({"data/rate": "99\n"}, draft=True)
    await story.settled()
    story.model.answer = reporting("false", path="new.sh", quote="true")
    async with agent_of(story, person="writer") as agent:
        arguments = sending(agent, story, adding("new.sh", "true")) | {"parent_sha": branch.head, "only_diff": True}
        sent = await agent.call("review_change", **arguments)
        await agent.call("wait_for_verdict", space_id=sent["space_id"])
    await story.settled()
    story.model.answer = reporting()
    pull = await story.reviewed({"tax.sh": f"{reads}{WRONG}\n"}, author="writer")
    assert "**Reproduced.**" in pull.inline[0]["body"]
