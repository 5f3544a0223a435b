"""What reviews were worth, on the Insights page and as CSV."""

import csv
import io
import re

import pytest

from app.web.pages.insights import download
from tests.fakes.panel import bug

TITLE = "=HYPERLINK(A1), é <b>"


def table(response):
    return list(csv.reader(io.StringIO(response.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize(
    ("given", "written"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-1", "@SUM(A1)", " =1", '"=1', "\uff1d1")),
        ("\t=1", "'\t'=1"),
        ("a;=1", "a;'=1"),
        ("a\r\n@b", "a\r'\n'@b"),
        ('a = "b", c-d', 'a = "b", c-d'),
        (0.00001, "0.0000"),
        (None, ""),
    ],
)
def test_no_cell_is_a_formula(given, written):
    assert table(download("a", ["one", "two"], [(given, 7)]).body) == [["one", "two"], [written, "7"]]


async def test_serious_fixes_are_set_against_spend_in_the_repositories_that_one_can_read(story, person):
    vault = story.github.repository("acme/vault", private=True)
    del vault.access["reader"]
    faults = {"a.py": bug(TITLE), "b.py": bug("Guard b", "p1"), "c.py": bug("Guard c", "p2")}
    for repo, files, merged in (story.repo, faults, True), (story.repo, {"d.py": bug()}, False), (vault, faults, True):
        pull = await story.after(repo.open(files))
        await story.after(pull.push(dict.fromkeys(files, "ratio = 0\n")))
        if merged:
            await story.after(pull.merge())
    async with story.tx() as tx:  # four runs for each pull request
        await tx.execute("UPDATE agent_run_logs SET cost = 0.25, unpriced_tokens = 0")
    reader, owner = await person("reader"), await person("maintainer")
    path = f"/workspaces/{story.repo.installation_id}/insights"

    for visitor, figures in (reader, ["2", "2", "$2.00", "$1.00"]), (owner, ["3", "4", "$3.00", "$0.75"]):
        page = (await visitor.get(path)).text
        assert re.findall(r"</h2><strong>(.*?)<", page)[:4] == figures
        assert ("vault" in page) == (visitor is owner) and "Guard c" not in page and "é <b>" not in page
    shop = ["shop", "2", "2", "2.0000", "1.0000"]
    assert table((await reader.get(f"{path}/repositories.csv")).content)[1:] == [shop]
    assert table((await owner.get(f"{path}/repositories.csv")).content)[1:] == [
        shop,
        ["vault", "1", "2", "1.0000", "0.5000"],
    ]
    assert len(table((await reader.get(f"{path}/fixes.csv?repository={vault.id}")).content)) == 1

    _, *fixes = table((await reader.get(f"{path}/fixes.csv")).content)
    assert sorted(fix[:5] for fix in fixes) == [
        ["shop", "1", "p0", f"'{TITLE}", "a.py"],
        ["shop", "1", "p1", "Guard b", "b.py"],
    ]
    url, _, anchor = fixes[1][-1].partition("#")
    assert f'id="{anchor}"' in (await reader.get(url)).text and fixes[1][-1].removeprefix(story.url) in page


async def test_a_fix_that_is_reopened_after_the_merge_is_no_fix(story, person):
    pull = await story.reviewed({"a.py": bug()})
    await story.after(pull.push({"a.py": "ratio = 0\n"}))
    await story.after(pull.merge())
    await story.after(pull.comment("maintainer", "/quorum reopen F1"))
    assert (await story.findings(pull))[0].status == "open"
    owner, base = await person("maintainer"), f"/workspaces/{story.repo.installation_id}"
    counted = table((await owner.get(f"{base}/insights/fixes.csv")).content)[1:]
    assert (len(counted), "Guard the division" in (await owner.get(f"{base}/left-behind")).text) == (0, True)
