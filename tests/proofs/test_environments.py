"""Set-up, in the real sandbox and behind the real proxy."""

import asyncio
import json
import re
import shutil
import sys
import tracemalloc

import pytest

from app.source.sandbox.bubblewrap import PROGRAMS
from app.source.sandbox.proving import dependency_files
from app.store.settings import Instance


def download(*urls):
    code = "import sys, urllib.request as web; web.urlopen(sys.argv[1], timeout=10)"
    return "\n".join(f"python3 -Sc '{code}' {url} || true" for url in urls)


async def test_set_up_reaches_only_the_listed_hosts_and_names_the_others(project, registry):
    base, port = project.commit({"a": ""}), registry.host.partition(":")[2]
    by_name, by_address = f"localhost:{port}", registry.host
    command = download(f"http://{by_name}/by-name", f"http://{by_address}/by-address", f"https://{by_name}/")
    command += f"\nsocat /dev/null TCP:{by_address} && echo got out directly || true"

    outcome = (await project.set_up(base, command, "1/1")).outcome
    assert (outcome.unlisted, outcome.private, registry.asked) == ([by_address, by_name], [], [])
    assert "got out" not in outcome.ending and not outcome.failure

    outcome = (await project.set_up(base, command, "1/2", proof_hosts=[by_name])).outcome
    assert (outcome.unlisted, outcome.private, registry.asked) == ([by_address], [by_name], [])

    await project.set_up(base, command, "1/3", proof_hosts=[by_name, "127.0.0.1", "[::1]", "*.example.test"])
    assert registry.asked == ["by-name"]


async def test_maven_has_the_proxy_in_set_up_only_and_javas_certificates(project, registry):
    if not shutil.which("mvn", path=":".join(PROGRAMS)):
        pytest.skip("Maven is not among the system's programs")
    pom = f"""<project><modelVersion>4.0.0</modelVersion><artifactId>cart</artifactId>
        <parent><groupId>shop</groupId><artifactId>all</artifactId><version>1</version></parent>
        <repositories><repository><id>central</id><url>{registry.url}</url></repository></repositories></project>"""
    base = project.commit({"pom.xml": pom, ".mvn/jvm.config": "-XX:TieredStopAtLevel=1"})  # a quicker start
    environment = await project.set_up(base, "mvn -q validate", proof_hosts=[registry.host])
    assert registry.asked == ["shop/all/1/all-1.pom"], environment.outcome.ending
    script = 'test -s "$(dirname "$(realpath "$(command -v java)")")/../lib/security/cacerts" && ! env | grep -i proxy'
    assert (await project.run(script, base, environment)).result == "passed"


@pytest.mark.parametrize(
    ("setup", "is_named"),
    [
        ("sh ./api/tools/install.sh", True),
        ("sh /src/api/tools/install.sh", True),
        ("(cd api && sh tools/install.sh)", True),
        ("(cd api/lib && ../tools/install.sh)", True),
        ("sh web/install.sh", False),
        ("sh uninstall.sh", False),
    ],
)
async def test_a_file_that_set_up_names_is_a_dependency_file(project, setup, is_named):
    found = await dependency_files.of(project.commit({"api/tools/install.sh": "true\n"}), setup)
    assert bool(found) == is_named


async def test_so_is_what_a_script_or_a_list_of_requirements_names_and_a_makefile(project):
    files = {"requirements.txt": "-r base.txt\n", "base.txt": "-r core.in\n", "core.in": "", "post.sh": "cp schema x\n"}
    files |= {"schema": "", "Makefile": ""}
    commit = project.commit(files | {"shop.py": "", "notes.txt": ""})
    assert (await dependency_files.of(commit, "make deps\nsh post.sh")).keys() == files.keys()


async def test_set_up_runs_once_for_each_branch_and_state_of_its_lock_files(project):
    base = project.commit({"go.sum": "1", "install.sh": "date +%N", "a.go": ""})

    async def stamp(changes, **where):
        return (await project.set_up(project.commit(changes, base), "sh ./install.sh", **where)).outcome.ending

    first, second = await asyncio.gather(stamp({}), stamp({"a.go": "edited"}))
    others = [await stamp({"go.sum": "2"}), await stamp({"install.sh": "date +%N\n"})]
    others += [await stamp({}, key="1/3"), await stamp({}, branch="feature")]
    assert first == second and len({first, *others}) == 5


async def test_a_failed_set_up_is_tried_again_once_the_hosts_change(project):
    base, command = project.commit({"a": ""}), "date +%N; exit 3"
    first, second = [(await project.set_up(base, command)).outcome for _ in range(2)]
    third = (await project.set_up(base, command, proof_hosts=["localhost"])).outcome
    assert first == second != third and "status 3" in first.failure
    async with project.environments.using("1/2", "main", base, command, "", Instance()) as held:
        assert (await project.set_up(base, command, proof_hosts=["localhost"])).outcome == held.outcome


async def test_set_up_builds_and_proofs_can_ask_git(project):
    base = project.commit({"a": ""})
    head = project.commit({"a": "edited"}, base)
    setup = "git config core.hooksPath .husky; git describe --dirty; git rev-parse HEAD; git log -1 >/dev/null"
    environment = await project.set_up(base, setup, build="git rev-parse HEAD > version")
    assert (environment.outcome.failure, environment.outcome.ending) == ("", f"v999.0.0\n{base.sha}")
    assert (await project.run("cat version; git status -s", head, environment)).ending == f"{head.sha}\n?? version"


async def test_what_set_up_installed_serves_proofs_wherever_it_is_though_some_commands_failed(project):
    base = project.commit({"services/billing/a": "", "web/packages/ui/a": ""})
    setup = """
        (cd services/billing && uv venv -q --offline && uv venv -q --offline ../../tools/python)
        no-such-program install && echo installed
        for package in web web/packages/ui; do
            mkdir $package/node_modules && echo $package > $package/node_modules/a
        done
        mkdir -p ~/manager-1/bin dist/vendor; false; ln -s manager-1 ~/manager
        cat > ~/manager/bin/manager <<END
#!/bin/sh
echo managed
END
        chmod +x \\
            ~/manager/bin/manager
        export PATH=~/manager/bin:$PATH
    """
    for build in None, "manager":
        environment = await project.set_up(base, setup, build=build)
        assert re.findall(r"`(\S+).*?status (\d+)", environment.outcome.failure) == [
            ("no-such-program", "127"),
            ("mkdir", "1"),
        ]
        script = """services/billing/.venv/bin/python -c 'print(1)'; tools/python/bin/python -c 'print(2)'
                    cat web/node_modules/a web/packages/ui/node_modules/a; manager; test ! -e dist"""
        run = await project.run(script, base, environment)
        assert (run.result, run.ending.split()) == ("passed", ["1", "2", "web", "web/packages/ui", "managed"])


async def test_builds_are_dropped_before_dependencies_and_when_long_unused(project, monkeypatch):
    base = project.commit({"a": ""})
    environment = await project.set_up(base, "mkdir vendor", build="head -c 2M /dev/zero > b", environment_megabytes=3)
    async with environment.built(base) as old:
        pass
    async with environment.built(project.commit({"a": "edited"}, base)) as new:
        assert [each.folder.exists() for each in (environment, old, new)] == [True, False, True]
    monkeypatch.setattr("app.source.sandbox.proving.environments.BUILD_SECONDS", 0)
    await project.environments.keep_only({"1/2"})
    assert environment.folder.exists() and not list(new.folder.parent.glob("build-*"))


async def test_dependencies_stay_within_the_disk_limit(project):
    base = project.commit({"a": ""})
    fill = "mkdir vendor; head -c {}M /dev/zero > vendor/a; chmod a-w vendor"
    old, new = [await project.set_up(base, fill.format(2), key, environment_megabytes=3) for key in ("1/1", "1/2")]
    assert (old.folder.exists(), new.folder.exists()) == (False, True)
    large = await project.set_up(base, f"false\necho filling; {fill.format(4)}; sleep 60", environment_megabytes=3)
    assert large.outcome.ending.startswith("filling")
    assert "more than the 3 MB" in large.outcome.failure and not large.folder.exists()
    await project.environments.keep_only({"1/1"})
    assert not new.folder.exists()


async def test_deleted_files_that_set_up_keeps_open_count_against_the_disk_limit(project):
    fill = "exec 4>a; rm a; head -c 2M /dev/zero >&4; head -c 2M /dev/zero > kept"
    environment = await project.set_up(project.commit({"b": ""}), f"{fill}; sleep 20", environment_megabytes=3)
    assert "more than the 3 MB" in environment.outcome.failure


async def test_huge_files_and_deep_folders_that_set_up_leaves_do_not_harm_this_process(project):
    base, package = project.commit({"a": ""}), "~/site-packages/big"
    tracemalloc.start()
    huge = await project.set_up(base, f"mkdir -p {package}; truncate -s 100M {package}/a.py")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not huge.outcome.failure and peak < 50 * 2**20
    deep = await project.set_up(base, "mkdir -p ~/" + "a/" * 1200)
    assert "nested too deeply" in deep.outcome.failure or sys.version_info >= (3, 12)  # which walks without recursion


async def test_nothing_of_the_bases_own_code_is_loaded_on_head(project):
    manifest = json.dumps({"name": "@shop/tax"})
    base = project.commit({"lib/shop/__init__.py": "print('base')", "tax/package.json": manifest, "tax/a.js": "base"})
    head = project.commit({"lib/shop/__init__.py": "print('head')", "tax/a.js": "head"}, base)
    environment = await project.set_up(
        base,
        """packages=$(python3 -m site --user-site || true); mkdir -p $packages node_modules/@shop dist
           cp -r lib/shop $packages; cp -r tax node_modules/@shop; cp tax/a.js dist""",
    )
    script = "python3 -c 'import shop'; cat node_modules/@shop/tax/a.js; test ! -e dist"
    run = await project.run(script, head, environment)
    assert (run.result, run.ending) == ("passed", "head\nhead")


async def test_a_link_that_set_up_leaves_opens_nothing_of_the_host(project, data_dir):
    (data_dir / "open").mkdir(mode=0o755)
    (data_dir / "open/key").write_text("secret")
    base, places = project.commit({"a": ""}), "node_modules ~/a ~/.cache/a"
    environment = await project.set_up(base, f"mkdir ~/.cache; for at in {places}; do ln -s {data_dir}/open $at; done")
    run = await project.run(f"for at in {places}; do cat $at/key; done; echo ran", base, environment)
    assert "secret" not in run.ending and run.ending.endswith("ran")


async def test_no_bytecode_of_the_bases_own_module_is_loaded_on_head(project):
    """Python trusts bytecode whose source has the same size and second. An unchecked hash does so every time."""
    base = project.commit({"src/shop.py": "print('base')\n"})
    setup = "mkdir ~/site-packages; cp src/shop.py ~/site-packages\n"
    setup += "python3 -m compileall --invalidation-mode unchecked-hash ~/site-packages"
    head, script = project.commit({"src/shop.py": "print('head')\n"}, base), "cd ~/site-packages; python3 -m shop"
    assert (await project.run(script, head, await project.set_up(base, setup))).ending == "head"


async def test_a_dependency_is_not_taken_for_a_folder_of_the_repository(project):
    marker = '{"type": "module"}\n'
    base = project.commit({"test/esm/package.json": marker})
    setup = "mkdir -p node_modules/dep; cp -r test/esm node_modules/dep; echo dep >node_modules/dep/esm/index.js"
    run = await project.run("cat node_modules/dep/esm/index.js", base, await project.set_up(base, setup))
    assert run.ending == "dep"


async def test_both_parts_of_a_namespace_package_stay_installed(project):
    base = project.commit({"billing/acme/billing/__init__.py": "total = 1\n", "core/acme/core/__init__.py": "a = 1\n"})
    setup = "site=$(python3 -m site --user-site || true); mkdir -p $site; cp -r billing/acme core/acme $site"
    run = await project.run("python3 -c 'import acme.billing, acme.core'", base, await project.set_up(base, setup))
    assert run.result == "passed", run.ending


async def test_a_line_that_does_nothing_where_a_file_is_absent_is_no_failure(project):
    setup = "set -e\n[ -f extra.txt ] && echo extra\nmkdir vendor"
    outcome = (await project.set_up(project.commit({"a": ""}), setup)).outcome
    assert (outcome.failure, outcome.places) == ("", ["vendor"])


@pytest.mark.parametrize(
    ("own", "installed", "added"),
    [("src/shop.py", "shop.py", "src/rates.py"), ("src/__init__.py", "shop/__init__.py", "rates.py")],
    ids=["a lone module", "under another name"],
)
async def test_the_commits_own_code_runs_however_it_was_installed(project, own, installed, added):
    base = project.commit({own: "gross = 120\n"})
    head = project.commit({own: "from rates import gross\n", added: "gross = 80\n"}, base)
    setup = f"install -D {own} $(python3 -m site --user-site)/{installed}"
    run = await project.run("python3 -c 'import shop; print(shop.gross)'", head, await project.set_up(base, setup))
    assert run.ending == "80"


async def test_a_virtual_environment_that_set_up_makes_is_not_hidden_by_an_empty_one(project):
    base = project.commit({"a": ""})
    setup = "mkdir -p .venv venv; for name in .venv venv; do python3 -m venv --without-pip $name; done"
    assert (await project.run("which python", base, await project.set_up(base, setup))).ending == "/src/venv/bin/python"


async def test_files_whose_names_are_not_utf_8_are_kept_and_run(project):
    base = project.commit({"caf\udce9/a.txt": "a"})
    environment = await project.set_up(base, "touch $'x\\xe9'; cd caf*; mkdir vendor; echo kept >vendor/b")
    assert (await project.run("cat caf*/vendor/b", base, environment)).ending == "kept"


async def test_a_vendored_file_does_not_replace_an_installed_package(project):
    base = project.commit({"shop/compat/core.py": "x = 1\n" * 50, "shop/compat/__init__.py": ""})
    setup = "d=$(python3 -m site --user-site || true)/dep; mkdir -p $d;"
    setup += 'cp shop/compat/core.py $d; echo "v = 7" >$d/__init__.py'
    run = await project.run("python3 -c 'import dep; print(dep.v)'", base, await project.set_up(base, setup))
    assert run.ending == "7"
