"""Chooses what a back-test reviews."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from app.local.backtest.history import Case, History
from app.source.git.clone import Clone
from app.store.errors import Refused, causes

USUAL_LIMIT = 20


@dataclass(frozen=True)
class Choice:
    head: str
    file: Path | None
    blame: bool
    limit: int | None
    merges: int


async def read_history(choice: Choice) -> History:
    """In a repository of its own, which has none of the lessons and findings of `quorum review`."""
    return await History.read(await Clone.at(Path.cwd(), purpose="backtest"), choice.head)


async def listed(choice: Choice) -> list[Case]:
    return (await _regressions(await read_history(choice), choice))[: choice.limit]


async def chosen(history: History, choice: Choice) -> list[Case]:
    """Regressions and ordinary merges take turns, so that a run which its budget cuts short has some of each."""
    known = await _regressions(history, choice)
    regressions = known[: USUAL_LIMIT if choice.limit is None and not choice.file else choice.limit]
    faulty = {case.head for case in known}
    merges = [case for case in history.merges()[0] if case.head not in faulty][: choice.merges]
    if not (regressions or merges):
        raise Refused("There is nothing to review. --blame looks for more regressions, and --merges adds merges.")
    turns = [(index / len(cases), case) for cases in (regressions, merges) for index, case in enumerate(cases)]
    return [case for _, case in sorted(turns, key=lambda turn: turn[0])]


async def _regressions(history: History, choice: Choice) -> list[Case]:
    if choice.file is None:
        return await history.regressions(choice.blame)
    try:
        cases = TypeAdapter(list[Case]).validate_python(json.loads(choice.file.read_bytes()))
    except ValidationError as error:
        where, cause = next(iter(causes(error).items()))
        raise Refused(f"{choice.file} is not a list of cases: at {where or 'the top'}: {cause}.") from None
    except ValueError as error:
        raise Refused(f"{choice.file} is not JSON: {error}.") from None
    merged: dict[tuple[str, str], Case] = {}
    for case in cases:
        case.base, case.head = await history.clone.commit(case.base), await history.clone.commit(case.head)
        for defect in case.defects:
            defect.fixed_by = await history.clone.commit(defect.fixed_by)
        first = merged.setdefault((case.base, case.head), case)
        first.defects += [defect for defect in case.defects if defect not in first.defects]
    return list(merged.values())
