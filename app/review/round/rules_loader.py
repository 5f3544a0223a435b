"""Reads the base branch's rules, and builds the prompt that all of a round's agents share."""

import asyncio
import re
from datetime import UTC, datetime

from app.engine.task import Layers
from app.engine.wording import storable
from app.review.services import ReviewServices
from app.review.storage import branch_rules, lessons, links, second_person, spaces
from app.review.storage.assignments import digest
from app.review.storage.branch_rules import BranchRules
from app.review.storage.lessons import Lesson
from app.review.storage.links import Link
from app.review.storage.rounds import Request
from app.review.storage.rules import Rules, text_digest
from app.review.storage.spaces import Space
from app.review.text.wording import to_model
from app.review.workspace import agents, repository_file, settings
from app.review.workspace.settings import Ignored
from app.review.workspace.workspaces import Repository
from app.source import globs
from app.source.diff.change import Change
from app.source.formats.exempt import load_exemptions
from app.source.git.objects import entries
from app.source.guidelines import every_guideline, guidelines_for
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot
from app.source.symbols.outline import clipped
from app.store.tokens import NOBODY

DESCRIPTION_CHARACTERS = 20_000
GUIDELINE_CHARACTERS = 12_000  # for each file
HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


async def read(reviews: ReviewServices, space: Space, request: Request) -> Rules:
    """The rules that do not depend on the diff. For a pull request, they are stored as its base's present ones."""
    async with reviews.db.connection() as connection:
        ticket = await spaces.ticket(connection)
    bases = await reviews.host.fetch_bases(space, space.base_ref, space.head_sha)
    tip = reviews.snapshot(space, bases.tip)
    kept = [space.head_sha, *bases] if space.state == "open" and not space.is_local else []
    pinning = reviews.cache.pin(space.cache_key, str(space.id), kept)
    file, _ = await asyncio.gather(repository_file.read(tip, space.name), pinning)
    async with reviews.db.workspace(space.workspace_id) as tx:
        stored = await settings.stored_layers(tx, space.repository_id)
        roster, before = await agents.every(tx), await branch_rules.find(tx, space)
        linked = await links.of(tx, space.repository_id)
        authors = await second_person.authors(tx, space) if linked else frozenset()
    values = (before.file_values if before else None) if file.faults else file.values
    stack = {**stored, repository_file.PATH: values or {}}
    resolved = settings.resolve(stack)
    # No check depends on a local review, so only there may a level replace the base branch's.
    replaces_level = request.level and space.is_local and "level" not in resolved.locked_by
    if replaces_level:
        resolved = settings.resolve({**stack, "command": {"level": request.level, "path_levels": {}}})
    rule_files = await _rule_files(tip, resolved.values.guidelines)
    files_digest = digest([f"{path} {blob}" for path, blob in rule_files.items()])
    now = BranchRules(tip=bases.tip, files_digest=files_digest, file_values=values)
    if not space.is_local and now != before:
        async with reviews.db.workspace(space.workspace_id) as tx:
            await branch_rules.save(tx, space, before, now, ticket)
    return Rules(
        head=space.head_sha,
        merge_base=bases.merge_base,
        tip=bases.tip,
        values=resolved.values.model_dump(mode="json"),
        origins=resolved.origins,
        ignored=resolved.ignored,
        file_faults=file.faults,
        file_known=values is not None,
        rule_files=sorted(rule_files),
        files_digest=files_digest,
        agents=roster,
        description=description(space),
        asked_level=None if replaces_level else request.level,
        linked=await _links(reviews, space, linked, authors, request.by),
    )


async def _links(
    reviews: ReviewServices, space: Space, linked: list[Repository], authors: frozenset[str], asker: str | None
) -> list[Link]:
    """The authors and whoever asks can all steer the agents, so none may reach more through them than on GitHub.

    A bot has no rights of its own there, so whoever asks for the review of its pull request answers for it.
    """
    people = {each for each in (space.author, *authors) if each != NOBODY and not each.endswith("[bot]")}
    readers, host = {each.lower() for each in (asker or space.author, *people)}, reviews.linked
    return await asyncio.gather(*(host.check(space, each.id, readers) for each in linked)) if host else []


async def _rule_files(tip: Snapshot, more_guidelines: list[str]) -> dict[str, str]:
    """By path, the blob of each guideline and .gitattributes, whichever change it would apply to."""
    tree, guidelines = await entries(tip.git_dir, tip.sha), await every_guideline(tip, more_guidelines)
    attributes = (path for path in tree if path.endswith(".gitattributes"))
    return {path: tree[path].oid for path in {*guidelines, *attributes}}


async def read_with_discussion(reviews: ReviewServices, space: Space, request: Request) -> Rules:
    rules, discussion = await asyncio.gather(read(reviews, space, request), reviews.discussion(space))
    rules.discussion = discussion
    return rules


async def load(reviews: ReviewServices, space: Space, request: Request) -> tuple[Rules, Change]:
    rules = await read_with_discussion(reviews, space, request)
    async with reviews.db.workspace(space.workspace_id) as tx:
        taught = await lessons.of(tx, space.repository_id)
    return rules, await complete(reviews, space, rules, taught)


async def complete(reviews: ReviewServices, space: Space, rules: Rules, taught: list[Lesson]) -> Change:
    """Adds to the rules all that depends on the change, and returns the change."""
    change = await reviews.change(space, rules)
    paths = [file.path for file in change.files if file.hunks]
    guidelines = await guidelines_for(Snapshot(change.git_dir, rules.tip), paths, rules.settings.guidelines)
    if "guidelines" in rules.settings.locked:
        unnamed = [path for path in guidelines if not globs.matches(path, rules.settings.guidelines)]
        guidelines = {path: rule for path, rule in guidelines.items() if path not in unnamed}
        _note_ignored(rules, "guidelines", unnamed, "base branch")
    if "ignore" in rules.settings.locked:
        by_attributes = await load_exemptions(change.git_dir, rules.tip, paths, ())
        _note_ignored(rules, "ignore", [path for path in paths if by_attributes.declared(path)], ".gitattributes")
    rules.guidelines = {path: clipped(rule.text, GUIDELINE_CHARACTERS) for path, rule in guidelines.items()}
    rules.guideline_scopes = {path: rule.scope for path, rule in guidelines.items()}
    rules.guideline_digests = {path: text_digest(f"file {path}", text) for path, text in rules.guidelines.items()}
    relevant = lessons.relevant(taught, paths)
    rules.has_lessons = bool(taught)
    rules.lessons = {lesson.id: lesson.about for lesson in relevant}
    rules.layers = Layers(
        identity=to_model("identity"),
        tenant=to_model("tenant", settings=rules.settings),
        onboarding="" if taught or rules.guidelines else to_model("onboarding"),
        memory=to_model("memory", lessons=relevant, by_path=rules.instructions_for(paths)),
        date=to_model("date", today=datetime.now(UTC).date()),
    )
    return change


def _note_ignored(rules: Rules, key: str, paths: list[str], origin: str) -> None:
    if paths:
        rules.ignored.append(Ignored(key=key, value=paths, origin=origin))


def description(space: Space) -> str:
    return visible(f"{space.title}\n\n{space.body}", DESCRIPTION_CHARACTERS)


def visible(text: str, most: int | None = None) -> str:
    """What people cannot see on the page is not shown to the panel either. Credentials are masked."""
    shown = mask(storable(HIDDEN.sub("", text)).replace("\r\n", "\n").strip())
    return clipped(shown, most) if most else shown
