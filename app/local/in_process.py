"""Reviews a change in this process, with the service's own jobs in a namespace that no other process takes."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from app.engine.engine import Engine
from app.engine.models import ModelAccess, model_access, split_name, tidy_name
from app.local import Options, terminal
from app.review import jobs
from app.review.actions import local_actions, review_actions
from app.review.actions.local_actions import Preview
from app.review.core.forms import number_of
from app.review.proofs import heads
from app.review.round import lifecycle
from app.review.services import Bases, ReviewServices
from app.review.storage import findings, rounds, spaces, tasks
from app.review.storage.rounds import Round
from app.review.storage.spaces import Message, ReviewSpaceAssociation
from app.review.text.wording import to_space
from app.review.views import overview
from app.review.workspace import workspaces
from app.review.workspace.workspaces import LOCAL, Repository, Workspace
from app.source.git.cache import GitCache, git_cache
from app.source.git.local import LocalChange, download_missing
from app.store.database import Tx
from app.store.errors import Refused
from app.store.queue import tables as queue_tables
from app.store.queue.jobs import NAMESPACE
from app.store.queue.worker import Worker
from app.store.settings import Boot
from app.store.store import Store, open_store


@dataclass(frozen=True)
class LocalReviewer:
    store: Store
    cache: GitCache
    engine: Engine
    options: Options

    @property
    def model(self) -> str | None:
        access = access_to(self.store, self.options.model)
        return tidy_name(access.model) if access else None

    async def preview(self, change: LocalChange) -> Preview:
        await download_missing(self.cache, change)
        repository = Repository(id=change.clone.id, owner="local", name=change.clone.name)
        async with self.store.db.workspace(LOCAL) as tx:
            await workspaces.learn(tx, Workspace(id=LOCAL, account="local"))
            await workspaces.learn_repository(tx, repository)
        pull = ReviewSpaceAssociation(
            repository_id=repository.id,
            number=0,
            pr_id=0,
            title=change.title,
            body=change.body,
            author=change.author,
            head_ref=change.branch,
            head_sha=change.head_sha,
            base_ref=change.base_ref,
            base_sha=change.base_sha,
            updated_at=datetime.now(UTC),
        )
        bases = Bases(change.merge_base, change.base_sha)
        reviews = ReviewServices(self.store, self.engine, self.cache, local_actions.CachedHost(bases))
        space = local_actions.unsaved(pull, LOCAL, repository.owner, repository.name)
        return await Preview.of(reviews, space, bases, self.options.level)

    async def estimate(self, change: LocalChange) -> dict[str, Any]:
        return (await (await self.preview(change)).estimate(self.model)).model_dump()

    async def review(self, change: LocalChange) -> dict[str, Any]:
        NAMESPACE.set(f"@{uuid.uuid4().hex}")
        preview = await self.preview(change)
        async with self.store.db.workspace(LOCAL) as tx:
            space = await preview.enter(tx, self.model)
            seen = max((message.id for message in await spaces.messages(tx, space.id)), default=0)
            # Hunks that were read without proofs are read again with them.
            full = await heads.allow(tx, space, change.author if self.options.prove else None) or self.options.full
            round = await local_actions.restart(tx, space, change.author, self.options.level, full)
        try:
            await run_round(preview.reviews, round, seen)
            async with self.store.db.workspace(LOCAL) as tx:
                return (await overview.load(tx, round.id)).local_result()
        finally:
            async with self.store.db.workspace(LOCAL) as tx:
                note = to_space("cancelled", actor=change.author)
                await lifecycle.cancel_round(tx, await spaces.locked(tx, space.id), round.id, note)
                await queue_tables.drop_namespace(tx)

    async def dismiss(self, space_id: int, actor: str, finding: str, reason: str) -> dict[str, Any]:
        if not (number := number_of(finding)):
            raise Refused(f"{finding!r} is no finding's id. Write one such as F7.")
        async with self.store.db.workspace(LOCAL) as tx:
            await review_actions.dismiss(tx, space_id, actor, number, reason, teach=False)
            return (await findings.get(tx, space_id, number)).facts()


@contextlib.asynccontextmanager
async def open_reviewer(boot: Boot, options: Options) -> AsyncIterator[LocalReviewer]:
    async with open_store(boot) as store:
        engine = Engine(store.db, lambda: access_to(store, options.model))
        async with contextlib.aclosing(engine):
            yield LocalReviewer(store, git_cache(boot), engine, options)


async def run_round(reviews: ReviewServices, round: Round, seen: int | None = None) -> None:
    """Runs jobs until the round has ended. Given `seen`, it prints the space's messages after that id."""
    worker = Worker(reviews.store.db)
    jobs.register(worker, reviews)
    # The provider's library takes a second to load, so it loads while the change is prepared.
    working = asyncio.gather(worker.run(), reviews.engine.warm())
    try:
        with reviews.store.db.watch(spaces.topic(round.space_id)) as changed:
            async for _ in changed:
                async with reviews.store.db.workspace(LOCAL) as tx:
                    ended = not (await rounds.get(tx, round.id)).open
                    for message in [] if seen is None else await spaces.messages(tx, round.space_id, seen):
                        terminal.progress(await _progress(tx, round, message))
                        seen = message.id
                if ended:
                    return
    finally:
        worker.stop()
        await working


def access_to(store: Store, model: str | None) -> ModelAccess | None:
    """Returns how to call the model. One given by name gets no fallback, nor another provider's address or key."""
    settings = store.settings
    if model is None:
        return model_access(settings)
    provider, _ = split_name(model)
    changes = {"model": tidy_name(model), "fallback_model": None}
    if (usual := model_access(settings)) and tidy_name(usual.model).partition(":")[0] != provider:
        changes |= {"model_base_url": None, "model_api_key": None}
    return model_access(settings.model_copy(update=changes))


async def _progress(tx: Tx, round: Round, message: Message) -> str:
    if message.finding and not message.text:
        finding = await findings.get(tx, round.space_id, message.finding)
        return f"{message.author} proposed {finding.id}: {finding.title}"
    if message.author:
        return f"{message.author} finished: {message.text}"
    # The result says once why tasks failed, however many did.
    causes = (task.error for task in await tasks.of(tx, round.id) if task.error)
    return message.text.removesuffix(next(filter(message.text.endswith, causes), ""))
