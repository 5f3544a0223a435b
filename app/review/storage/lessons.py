"""What maintainers have taught about a repository, which never leaves it, and what owners have taught for all."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePosixPath

from pydantic import BaseModel

from app.review.storage import branch_rules
from app.review.storage.findings import Finding
from app.review.workspace import settings
from app.source import globs
from app.source.secrets.masking import mask
from app.store import audit
from app.store.database import Tx
from app.store.errors import Refused
from app.store.rows import fetch_all

MAX_LESSON_CHARACTERS = 2000
PROMPT_CHARACTERS = 4000

_GLOB = r"""[`"']?(?!/)(?=(?:\{[^\s{}]*\}|[^\s,:`{])*[*/])(?:\{[^\s{}]*\}|[^\s,:;`"'])++[`"']?"""
_EMPHASIS = re.compile(r"\*+[^*./\s][^*/]*(?<=\S)\*+(?![\w*]|\.\w)")
_GLOBS = rf"{_GLOB}(?:(?:,\ |\ and\ ){_GLOB})*"
_SCOPE = re.compile(rf"(?:(?:code|files|everything) )?(?:in|under) ({_GLOBS})|({_GLOBS}):\s", re.IGNORECASE)


class Lesson(BaseModel):
    id: int
    repository_id: int | None  # None: all
    text: str
    paths: list[str]  # empty: all
    author: str
    pr_number: int | None
    finding: int | None
    about: str  # the title of the finding, which a model wrote
    created_at: datetime


def relevant(lessons: Sequence[Lesson], changed: Sequence[str]) -> list[Lesson]:
    """Those on a changed file, then those on no path, then those on a neighbour; the newest first, within budget."""
    folders = {PurePosixPath(path).parent for path in changed}

    def distance(lesson: Lesson) -> int:
        if not lesson.paths:
            return 1
        if set(lesson.paths) & set(changed) or (
            not lesson.finding and any(globs.matches(p, lesson.paths) for p in changed)
        ):
            return 0
        return 2 if any(PurePosixPath(path).parent in folders for path in lesson.paths) else 3

    chosen, left = [], PROMPT_CHARACTERS
    for far, _, lesson in sorted((distance(lesson), -lesson.id, lesson) for lesson in lessons):
        if far < 3 and len(lesson.text) <= left:
            chosen.append(lesson)
            left -= len(lesson.text) + 20
    return chosen


def paths_in(text: str) -> list[str]:
    """The globs that a lesson opens with, as in "In legacy/**, …" or "*.sql: …". Any other path is only talked of."""
    found = _SCOPE.match(text)
    words = list(re.finditer(_GLOB, found[0])) if found else []
    named = [word[0].strip("`\"'").rstrip(".") for word in words if not _EMPHASIS.match(text, word.start())]
    try:
        return [globs.check(word) for word in named if "*" in word or word.endswith("/")]
    except ValueError as error:
        raise Refused(f"The lesson opens with a glob that cannot be used: {error}") from None


async def of(tx: Tx, repository_id: int) -> list[Lesson]:
    query = """SELECT * FROM lessons WHERE workspace_id = current_workspace()
               AND (repository_id IS NULL OR repository_id = $1 AND $2) ORDER BY id"""
    return await fetch_all(tx, Lesson, query, repository_id, await may_teach_repositories(tx))


async def may_teach_repositories(tx: Tx) -> bool:
    return (await settings.in_force(tx, 0, {})).takes_own_lessons


async def remember(
    tx: Tx,
    repository_id: int | None,
    text: str,
    actor: str,
    pr_number: int | None = None,
    finding: Finding | None = None,
) -> Lesson:
    if repository_id and not await may_teach_repositories(tx):
        raise Refused("Instructions are locked, so only an owner can teach a lesson, for all repositories.")
    if not 0 < len(text := mask(text.strip())) <= MAX_LESSON_CHARACTERS:
        raise Refused(f"A lesson needs some text, of {MAX_LESSON_CHARACTERS:,} characters at most.")
    paths, number, about = (
        ([finding.place.path], finding.number, finding.title) if finding else (paths_in(text), None, "")
    )
    query = """INSERT INTO lessons (repository_id, text, paths, author, pr_number, finding, about)
               VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING *"""
    [row] = await tx.fetch(query, repository_id, text, paths, actor, pr_number, number, about)
    await audit.record(tx, actor, "lesson.remember", repository_id=repository_id, lesson=row["id"], text=text)
    return Lesson(**row)


async def forget(tx: Tx, repository_id: int | None, lesson_id: int, actor: str) -> None:
    query = "DELETE FROM lessons WHERE repository_id IS NOT DISTINCT FROM $1 AND id = $2::numeric RETURNING text"
    if (text := await tx.fetchval(query, repository_id, lesson_id)) is None:
        raise Refused(f"This {'repository' if repository_id else 'workspace'} has no lesson L{lesson_id}.")
    await audit.record(tx, actor, "lesson.forget", repository_id=repository_id, lesson=lesson_id, text=text)
    await branch_rules.judge_again(tx, repository_id)


async def forget_dismissal(tx: Tx, repository_id: int, pr_number: int, finding: int) -> None:
    query = "DELETE FROM lessons WHERE repository_id = $1 AND pr_number = $2 AND finding = $3 RETURNING id"
    if await tx.fetch(query, repository_id, pr_number, finding):
        await branch_rules.judge_again(tx, repository_id)
