"""A proof's runs, and their limits."""

from pathlib import Path

import pytest

from app.review.storage.proof import Proof
from app.source.sandbox.proving.set_up import FixedFile


def ran(status):
    results = {0: "passed", 1: "failed", 2: "failed", 127: "stopped", None: "stopped"}
    return {"result": results[status], "status": status}


@pytest.mark.parametrize(
    ("base", "head", "fixed", "agreed", "label", "tested"),
    [
        (0, 1, 0, False, "Reproduced", "passed"),
        (0, 1, 1, False, "Reproduced", "failed"),
        (0, 1, None, False, "Reproduced", "stopped"),
        (1, 1, 0, True, "Shown by running", "passed"),
        (127, 1, 1, True, "Shown by running", "failed"),
        (2, 1, 1, True, "Shown by running", "failed"),
        (1, 1, 1, True, None, None),
        (1, 1, None, True, None, None),
        (1, 1, 0, False, None, None),
        (2, 1, 1, False, None, None),
        (None, 1, 0, True, None, None),
        (0, 0, 0, True, None, None),
        (0, 127, 0, True, None, None),
        (1, 1, 0, None, "Reproduced", "passed"),  # as 0.2.0 stored them
        (1, 1, 1, None, None, None),
    ],
)
def test_which_label_a_proof_gets(base, head, fixed, agreed, label, tested):
    trial = {"base": ran(base), "head": ran(head), "head_again": ran(head), "fixed": ran(fixed)}
    proof = Proof(script="", trial=trial, suggestion="fix", agreed=agreed)
    assert (proof.label, proof.tested("fix"), proof.tested("another")) == (label, tested, None)


async def test_a_commit_is_built_once_and_again_with_the_suggestion(project):
    base = project.commit({"status": "0"})
    head = project.commit({"status": "1"}, base)
    build = "[ status -ot built ] || cp status built; grep -q '^[01]$' built; date +%N >> vendor/builds"
    environment = await project.set_up(base, "mkdir vendor", build=build)
    script = "cat vendor/builds; status=$(cat built); echo 0 > built; exit $status"
    trial = await project.trial(script, base, head, environment, FixedFile("status", b"0"))
    assert trial.reproduced and trial.fix_tested and trial.head == trial.head_again
    assert trial.fixed.ending.split()[:-1] == [trial.head.ending] != [trial.base.ending]

    again = await project.trial(script, base, head, environment, FixedFile("status", b"does not build"))
    assert again.head == trial.head and again.fixed.result == "stopped" and "not be built" in again.fixed.ending
    unbuilt = await project.trial("false", project.commit({"status": "x"}, base), head, environment)
    assert unbuilt.fails_on_head and not (unbuilt.reproduced or unbuilt.fails_on_both)


@pytest.mark.parametrize("setup", [None, "false"])
async def test_a_head_whose_new_dependencies_were_not_installed_gets_no_label(project, setup):
    base = project.commit({"a.py": ""})
    environment = await project.set_up(base, setup)
    for more, reproduced in ({}, True), ({"Gemfile": "gem 'rounding'"}, False):
        head = project.commit({"a.py": "import rounding"} | more, base)
        trial = await project.trial("python3 -S a.py", base, head, environment)
        assert (trial.reproduced, trial.fails_on_both) == (reproduced, False)


async def test_a_proof_can_start_postgresql(project):
    if not list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        pytest.skip("PostgreSQL is not among the system's programs")
    script = "(initdb -A trust -N /tmp/db && pg_ctl -D /tmp/db -l /tmp/log start) >/dev/null"
    script += " && psql -Atc 'SELECT 1' postgres && psql -h localhost -Atc 'SELECT 2' postgres"
    assert (await project.run(script, project.commit({"a": ""}))).ending == "1\n2"


async def test_each_run_gets_a_fresh_and_faithful_copy(project):
    attributes = "a export-ignore\nb export-subst text eol=crlf\n"
    files = {".gitattributes": attributes, "a": "a", "b": "$Format:%H$\n", "link": ("120000", "a")}
    commit = project.commit(files | {"tool": ("100755", "#!/bin/sh\necho tool")})
    script = "cat link b; ./tool; whoami\r\nfor at in . ~ /tmp; do test -e $at/new && exit 1; touch $at/new; done"
    for _ in range(2):
        run = await project.run(script, commit)
        assert (run.result, run.ending) == ("passed", "a$Format:%H$\ntool\nsandbox")


async def test_a_proof_reaches_no_network_secret_or_stored_file(project, registry, data_dir, monkeypatch):
    monkeypatch.setenv("QUORUM_MASTER_KEY", "secret")
    commit = project.commit({"a": ""})
    environment = await project.set_up(commit, "mkdir vendor ~/lib", proof_hosts=[registry.host])
    script = f"""env | grep -i -e secret -e proxy; ls -d {data_dir} {commit.git_dir} /proxy 2>/dev/null
                 socat /dev/null TCP:{registry.host} 2>/dev/null && echo connected
                 for at in vendor ~/lib /usr/lib /; do touch $at/new 2>/dev/null && echo wrote $at; done; echo ran"""
    assert (await project.run(script, commit, environment)).ending == "ran"


@pytest.mark.parametrize(
    ("limits", "script", "result", "ending"),
    [
        ({"proof_seconds": 0.3}, "sleep 60", "stopped", "did not finish within 0.3 s"),
        (
            {"proof_megabytes": 16},
            "echo a; dd if=/dev/zero bs=20M | sleep 60",
            "stopped",
            "a\nIt used more than its 16",
        ),
        ({"proof_megabytes": 64}, "python3 -c 'b = b\"a\" * 2**31'", "stopped", "64 MB of memory"),
        ({}, "yes", "stopped", "y\nIt printed more than 10 MB"),
        ({"proof_megabytes": 16}, "cat /dev/zero > large; rm large; false", "stopped", "16 MB in /src"),
        ({"proof_megabytes": 16}, "cat /dev/zero > ~/large", "stopped", "16 MB in /home/sandbox"),
        ({}, "for n in $(seq 40); do sleep 60 & done; wait", "stopped", "more than 20 processes"),
        ({}, "kill -9 $$", "stopped", "limit on memory"),
        ({}, '[ "$(no-such-program)" = 1 ]', "stopped", "not found"),
        ({}, "echo No space left on device; echo MemoryError; echo user 7: not found; false", "failed", "No space"),
        ({}, "seq 9999; echo ghp_" + "aB3xY9" * 6, "passed", "\n9999\n"),
    ],
)
async def test_a_run_is_bounded(project, monkeypatch, limits, script, result, ending):
    monkeypatch.setattr("app.source.sandbox.bubblewrap.MAX_PROCESSES", 20)
    run = await project.run(script, project.commit({"a": ""}), **limits)
    assert run.result == result and ending in run.ending
    assert len(run.ending) < 2100 and "aB3xY9" not in run.ending


async def test_a_commit_that_cannot_be_laid_out_has_not_failed(project):
    base = project.commit({"app/a": ""})
    environment = await project.set_up(base, "mkdir app/vendor")
    head = project.commit({"app/a": None, "app": "now a file"}, base)
    assert (await project.run("true", head, environment)).result == "stopped"
    head = project.commit({"app/vendor/a": ""}, base)
    assert (await project.run("false", head, environment)).result == "stopped"


@pytest.mark.parametrize("build", ["[ -f built ] || cp status built", "mkdir out\ncp status built"])
async def test_a_suggestion_that_a_second_build_would_miss_is_built_afresh(project, build):
    base = project.commit({"status": "0"})
    head, environment = project.commit({"status": "1"}, base), await project.set_up(base, None, build=build)
    assert (await project.trial("exit $(cat built)", base, head, environment, FixedFile("status", b"0"))).fix_tested


@pytest.mark.parametrize(
    "script",
    [
        "python3 -c \"import subprocess; subprocess.run(['no-such-program'])\"",
        "node -e \"require('child_process').execFileSync('no-such-program')\"",
        "echo 'all: ; no-such-program' | make -f -",
        '[ "$(no-such-program)" != 80 ]',
        "! ./new.sh | grep 80",
    ],
)
async def test_a_program_that_is_missing_is_no_verdict_whoever_starts_it(project, script):
    assert (await project.run(script, project.commit({"a": ""}))).result == "stopped"


@pytest.mark.parametrize(("manifest", "is_reproduced"), [("web/", True), ("ios/app/", False), ("", False)])
async def test_a_part_that_cannot_be_set_up_takes_no_proof_from_another(project, manifest, is_reproduced):
    base = project.commit({"status": "0", "ios/Podfile": ""})
    head = project.commit({"status": "1", f"{manifest}package.json": "{}"}, base)
    environment = await project.set_up(base, "mkdir vendor\n(cd ios && pod install)")
    assert (await project.trial("exit $(cat status)", base, head, environment)).reproduced == is_reproduced


@pytest.mark.parametrize(
    "setup",
    [
        "cd /src/apps/web && false",
        "cd apps\ncd web && false",
        "(cd docs && true) && (cd apps/web && false)",
        "cd docs && true && cd ../apps/web && false",
        "cd apps/web && false",
    ],
)
async def test_a_dependency_that_was_not_installed_is_not_a_reproduction(project, setup):
    base = project.commit({"docs/a": "", "apps/web/package.json": "{}", "apps/web/run.sh": "true"})
    files = {"apps/web/package.json": '{"dependencies": {"pad": "1"}}', "apps/web/run.sh": "cat node_modules/pad"}
    head, environment = project.commit(files, base), await project.set_up(base, setup)
    trial = await project.trial("cd apps/web; sh run.sh", base, head, environment)
    assert not trial.reproduced, environment.outcome.failure
