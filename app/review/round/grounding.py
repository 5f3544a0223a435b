"""Provisions a space at its head: the code, the rules from the base branch, and the prompt that all seats share."""

import asyncio
import re
from datetime import UTC, datetime

from app.engine.prompt import Layers
from app.engine.wording import storable
from app.review.records import lessons
from app.review.records.ground import Ground
from app.review.records.rounds import Request
from app.review.records.spaces import Space
from app.review.round.services import ReviewServices
from app.review.text.wording import to_model
from app.review.workspace import agents, repository_file, settings
from app.review.workspace.settings import ReviewSettings
from app.source import globs
from app.source.diff.change import Change
from app.source.guidelines import guidelines_for
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot
from app.source.symbols.excerpts import clipped
from app.store import layers

DESCRIPTION_CHARACTERS = 20_000
GUIDELINE_CHARACTERS = 12_000  # for each file
HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


async def rules(reviews: ReviewServices, space: Space, request: Request) -> Ground:
    """The part of the ground that does not depend on the diff."""
    bases = await reviews.host.fetch_bases(space, space.base_ref, space.head_sha)
    tip = Snapshot(reviews.cache.path(space.cache_key), bases.tip)
    kept = [space.head_sha, *bases] if space.state == "open" and not space.is_local else []
    file, _ = await asyncio.gather(repository_file.read(tip), reviews.cache.pin(space.cache_key, str(space.id), kept))
    async with reviews.db.workspace(space.workspace_id) as tx:
        stored = await settings.stored_layers(tx, space.repository_id)
        roster = await agents.every(tx)
    # No check depends on a local review, so only there may a level replace the base branch's.
    asked: dict[str, object] = {"level": request.level, "path_levels": {}} if request.level and space.is_local else {}
    resolved = layers.resolve(ReviewSettings, {**stored, repository_file.PATH: file.values, "command": asked})
    return Ground(
        head=space.head_sha,
        merge_base=bases.merge_base,
        tip=bases.tip,
        values=resolved.values.model_dump(mode="json"),
        origins=resolved.origins,
        file_faults=file.faults,
        agents=roster,
        description=description(space),
        asked_level=None if space.is_local else request.level,
    )


async def lay_ground(reviews: ReviewServices, space: Space, request: Request) -> tuple[Ground, Change]:
    ground = await rules(reviews, space, request)
    return ground, await complete(reviews, space, ground)


async def complete(reviews: ReviewServices, space: Space, ground: Ground) -> Change:
    """Adds to the rules all that depends on the change, which it gives."""
    change, ground.discussion = await asyncio.gather(reviews.change(space, ground), reviews.discussion(space))
    async with reviews.db.workspace(space.workspace_id) as tx:
        taught = await lessons.of(tx, space.repository_id)
    paths = [file.path for file in change.files if file.hunks]
    guidelines = await guidelines_for(Snapshot(change.git_dir, ground.tip), paths, ground.settings.guidelines)
    ground.guidelines = {path: clipped(rule.text, GUIDELINE_CHARACTERS) for path, rule in guidelines.items()}
    ground.guideline_scopes = {path: rule.scope for path, rule in guidelines.items()}
    relevant = lessons.relevant(taught, paths)
    ground.has_lessons = bool(taught)
    ground.lessons = {lesson.id: lesson.about for lesson in relevant}
    by_path = ground.settings.path_instructions.items()
    ground.layers = Layers(
        identity=to_model("identity"),
        tenant=to_model("tenant", settings=ground.settings),
        onboarding="" if taught or ground.guidelines else to_model("onboarding"),
        memory=to_model(
            "memory", lessons=relevant, by_path={g: t for g, t in by_path if any(globs.matches(p, [g]) for p in paths)}
        ),
        date=to_model("date", today=datetime.now(UTC).date()),
    )
    return change


def description(space: Space) -> str:
    return visible(f"{space.title}\n\n{space.body}", DESCRIPTION_CHARACTERS)


def visible(text: str, most: int | None = None) -> str:
    """What people cannot see on the page is not shown to the panel either. Credentials are masked."""
    shown = mask(storable(HIDDEN.sub("", text)).replace("\r\n", "\n").strip())
    return clipped(shown, most) if most else shown
