"""Compares Quorum with one plain agent that has a shell, on the same changes and with the same model.

CASES is a JSON list, such as `quorum backtest --list` prints. Each case has:
  repository   a URL, GitHub's owner/name, or a local path
  base, head   commits; the head's message is the description. Give full ids unless the repository is local.
  setup        optional: a shell command that installs what the judge needs, in a folder that holds base/ and head/.
               It runs as you, outside the sandbox. The judge is shown the end of what it prints.
  folders      optional: more folders of this machine that the judge can read
  pushes       optional: split the change by files into this many pushes, and compare only the bills

Of Quorum's findings, those that get a comment at its default level count: p0 to p2. All of the plain agent's count.
A bill is uncached input tokens + cached ones / 10 + 5 x output tokens. Results are kept in the --out folder, and a
rerun does only what is missing there. Keys and addresses come from the same variables as Quorum's.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

from pydantic import BaseModel

from app.engine.models import ModelAccess, ModelError, check_name, model_access
from app.source.git.programs import SourceError
from app.store import layers
from app.store.settings import Instance
from bench.compare import cases, judge, reviewers, tables
from bench.compare.cases import Case, Failed
from bench.compare.results import REVIEWERS, Judgement, Review

STAGES = *REVIEWERS, "judge"


def arguments() -> tuple[argparse.Namespace, dict[int, Case]]:
    parser = argparse.ArgumentParser(
        prog="python -m bench.compare", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", type=Path, metavar="CASES")
    add("--model", required=True, metavar="PROVIDER:NAME")
    add("--out", required=True, type=lambda text: Path(text).absolute(), metavar="FOLDER")
    add("--repository", help="for cases that name none")
    add("--pushes", type=int, default=1, help="for cases that give no number")
    add("--quorum", default=str(Path(sys.executable).with_name("quorum")), metavar="PATH", help="another build")
    add("--level", help="Quorum's level, if not its default")
    add("--only", action="append", choices=[*STAGES, "table"], help="can be repeated; `table` runs nothing")
    add("--case", action="append", type=int, metavar="N", help="counted from 0; can be repeated")
    add("--jobs", type=int, default=2, help="cases at once")
    options = parser.parse_args()
    try:
        options.model = check_name(options.model)
        defaults = {"repository": options.repository, "pushes": options.pushes}
        listed = dict(enumerate(Case(**defaults | case) for case in json.loads(options.cases.read_bytes())))
    except (OSError, TypeError, ValueError) as error:
        parser.error(f"cannot run the cases in {options.cases}: {error}")
    if not set(options.case or []) <= listed.keys():
        parser.error(f"--case must be from 0 to {len(listed) - 1}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not (program := shutil.which(options.quorum)):
        parser.error(f"there is no program {options.quorum}")
    options.command = [str(Path(program).absolute()), "review", *([f"--level={options.level}"] * bool(options.level))]
    return options, {number: listed[number] for number in options.case or listed}


def folder_of(options: argparse.Namespace, number: int, case: Case) -> Path:
    folder = options.out / (str(number) if case.pushes == 1 else f"{number}-in-{case.pushes}-pushes")
    folder.mkdir(parents=True, exist_ok=True)
    about, file = f"{case.base}..{case.head} {options.model}\n", folder / "about.txt"
    if not file.exists():
        file.write_text(about)
    if file.read_text() != about:
        sys.exit(f"{folder} holds the results of another case or model. Choose another --out.")
    return folder


def stored(case: Case, folder: Path) -> tuple[dict[str, Review], Judgement | None]:
    """A judgement is void once a review's findings differ from those that it was given."""
    files = {stage: file.read_bytes() for stage in STAGES if (file := folder / f"{stage}.json").exists()}
    reviews = {name: Review.model_validate_json(files[name]) for name in REVIEWERS if name in files}
    judgement = Judgement.model_validate_json(files["judge"]) if "judge" in files else None
    is_current = judgement and len(reviews) == 2 and judgement.findings == judge.shuffled(case, reviews)
    return reviews, judgement if is_current else None


async def run_stage(options: argparse.Namespace, access: ModelAccess, case: Case, folder: Path, stage: str) -> None:
    def starting(step: str) -> None:
        print(f"Case {folder.name}, {stage}: {step}", file=sys.stderr)

    reviews, judgement = stored(case, folder)
    if stage in reviews or (stage == "judge" and (judgement or case.pushes > 1)):
        return
    if not (repository := folder / "commits.git").exists():
        await asyncio.to_thread(cases.build, case, repository)
    result: BaseModel
    if stage == "quorum":
        result = await reviewers.quorum(options.command, repository, starting)
    elif stage == "plain":
        result = await reviewers.plain(access, repository, starting)
    elif len(reviews) < 2:
        raise Failed("it needs both reviews")
    else:
        starting("checking the findings")
        result = await judge.judge(access, case, repository, judge.shuffled(case, reviews))
    (draft := folder / f"{stage}.draft").write_text(result.model_dump_json(indent=2), "utf-8")
    draft.replace(folder / f"{stage}.json")


def print_tables(options: argparse.Namespace, chosen: dict[int, Case]) -> None:
    judged, judgements, pushed, left_out = {}, {}, {}, []
    for number, case in chosen.items():
        reviews, judgement = stored(case, folder_of(options, number, case))
        name = f"{number}: {case.head[:10]}"
        if judgement:
            judged[name], judgements[name] = reviews, judgement
        elif case.pushes > 1 and len(reviews) == 2:
            pushed[f"{name}, pushes: {len(reviews['quorum'].usage)}"] = reviews
        else:
            left_out.append(str(number))
    if judged:
        print(f"## First reviews\n\n{tables.report(judged, judgements)}\n")
    if pushed:
        print(f"## Over several pushes\n\n{tables.report(pushed, {})}\n")
    if left_out:
        print(f"Not counted, since a stage has no result: case {', '.join(left_out)}.")


async def main() -> int:
    options, chosen = arguments()
    os.environ["QUORUM_MODEL"] = options.model
    os.environ.pop("QUORUM_FALLBACK_MODEL", None)
    access = model_access(layers.resolve(Instance, {}).values)
    folders = {number: folder_of(options, number, case) for number, case in chosen.items()}
    slots, failed = asyncio.Semaphore(options.jobs), []

    async def run_case(number: int) -> None:
        async with slots:
            for stage in (stage for stage in STAGES if stage in (options.only or STAGES)):
                try:
                    await run_stage(options, access, chosen[number], folders[number], stage)
                except (Failed, ModelError, SourceError) as error:
                    failed.append(number)
                    print(f"Case {number}, {stage} failed: {error}", file=sys.stderr)

    await asyncio.gather(*map(run_case, chosen))
    print_tables(options, chosen)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
