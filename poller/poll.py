"""Polls one repository. If nothing has happened in it, that takes one conditional request."""

import itertools
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from app.github.incoming.events import comment_job
from app.github.mirror.sync import BranchPushed, Sync
from app.github.services import Services
from app.review.workspace import workspaces
from app.store.database import Tx
from app.store.queue.jobs import enqueue
from poller import watches
from poller.changes import EPOCH, OVERLAP, Cursor, ListedComment, Pull, Seen, due
from poller.watches import Watch

PAGE = 30  # a listed pull request is about 20 kB
OLDEST_COMMAND = timedelta(days=3)
SETTLING = timedelta(seconds=2)  # a comment in the same second as the last change leaves the listing as it was
UNCHANGED_COST = 0.1  # a 304 is free of the quota, and still counts toward the limit on calls a minute


@dataclass
class Poll:
    services: Services
    watch: Watch
    etags: dict[str, str | None]  # this process's, since an ETag is good only with the token that got it
    cost: float = 0
    _fresh_etags: dict[str, str | None] = field(default_factory=dict)

    async def run(self, pulse: str, *, thorough: bool) -> None:
        watch, now = self.watch, datetime.now(UTC)
        async with self.services.db.workspace(watch.where.installation_id) as tx:
            before = await watches.seen(tx, watch)
        if before is None:
            self.etags.clear()
        pulls, latest = await self._pulls(before)
        known = before or Seen(comments={kind: Cursor(since=min(latest, watch.since)) for kind in ("issues", "pulls")})
        still_open = {number: pull for number, pull in (known.open | pulls).items() if pull.state}
        seen = Seen(updated_at=latest, open=still_open, comments=known.comments)
        stirred_at = latest if before is None else now if seen != before else watch.stirred_at
        comments: list[ListedComment] = []
        # A comment moves its pull request's time, so comments are mostly listed only after that has moved.
        if stirred_at > now - OLDEST_COMMAND and (watch.polled_at < stirred_at + SETTLING or (thorough and seen.open)):
            for kind, cursor in known.comments.items():
                listed = await self._comments(kind, cursor, now)
                seen.comments[kind] = cursor.after(listed)
                comments += [each for each in cursor.new(listed) if before or each.sent_at >= watch.since]
        update = {"pulse": pulse, "open_pulls": len(seen.open), "polled_at": now, "stirred_at": stirred_at}
        async with self.services.db.workspace(watch.where.installation_id) as tx:
            if not await watches.replace(tx, watch, watch.model_copy(update=update), None if seen == before else seen):
                return
            await self._enqueue_syncs(tx, pulls, before)
            if pulse != watch.pulse:  # a push may have changed the rules of a base branch
                bases = {pull.state.base_ref for pull in still_open.values() if pull.state}
                repository = await workspaces.repository(tx, watch.where.repository_id)
                for branch in filter(None, {*bases, repository and repository.default_branch}):
                    await enqueue(tx, BranchPushed(where=watch.where, branch=branch))
            await self._enqueue_commands(tx, comments, {*known.open, *pulls}, now)
        self.etags |= self._fresh_etags

    async def _pulls(self, before: Seen | None) -> tuple[dict[int, Pull], datetime]:
        """Returns those updated since the last poll, or at the first poll all open ones, and the latest update time."""
        pulls, latest = dict[int, Pull](), before.updated_at if before else EPOCH
        reach = (before.updated_at if before else self.watch.since) - OVERLAP
        async for page in self._pages("/pulls", PAGE, state="all"):
            listed = [Pull.of(found) for found in page]
            if not pulls:  # one that is updated meanwhile moves to the first page, and must be later than `latest`
                latest = max([latest, *(pull.updated_at for pull in listed)])
            pulls |= {pull.number: pull for pull in listed}
            if len(listed) == PAGE and listed[-1].updated_at < reach:
                if before is None:
                    async for rest in self._pages("/pulls", 100, conditional=False, state="open"):
                        pulls |= {found["number"]: Pull.of(found) for found in rest}
                break
        return pulls, latest

    async def _comments(self, kind: str, cursor: Cursor, now: datetime) -> list[ListedComment]:
        oldest = (now - OLDEST_COMMAND).replace(hour=0, minute=0, second=0)  # steady, so that the URL is too
        since = f"{max(cursor.since, oldest):%Y-%m-%dT%H:%M:%SZ}"
        pages = self._pages(f"/{kind}/comments", 100, since=since)
        listed = list({found["id"]: ListedComment.of(found) async for page in pages for found in page}.values())
        await self._set_review_times(listed)
        return listed

    async def _set_review_times(self, listed: list[ListedComment]) -> None:
        """Looks up when reviews were submitted, since submitting one updates its comments just as an edit does."""
        where = self.watch.where
        edited = (each for each in listed if each.pull_request_review_id and each.edited)
        doubtful = [each for each in edited if comment_job(where, each.number, each, inline=True)]
        submitted: dict[int | None, datetime] = {}
        for number in {each.number for each in doubtful}:
            self.cost += 1
            async for review in where.api(self.services.github).pages(f"/pulls/{number}/reviews"):
                if at := review.get("submitted_at"):
                    submitted[review["id"]] = datetime.fromisoformat(at)
        for comment in doubtful:
            comment.submitted_at = submitted.get(comment.pull_request_review_id, EPOCH)

    async def _pages(self, path: str, size: int, conditional: bool = True, **query: str) -> AsyncIterator[list[Any]]:
        """Yields a listing's pages, the last updated first. It yields none if the first page is unchanged."""
        api = self.watch.where.api(self.services.github)
        query |= {"sort": "updated", "direction": "desc"}
        for number in itertools.count(1):
            first = conditional and number == 1
            self.cost += 1
            known = self.etags.get(path) if first else None
            page, etag = await api.get_if_changed(path, known, per_page=size, page=number, **query)
            if page is None:
                self.cost += UNCHANGED_COST - 1
                return
            if first:
                self._fresh_etags[path] = etag
            yield page
            if len(page) < size:
                return

    async def _enqueue_syncs(self, tx: Tx, pulls: dict[int, Pull], before: Seen | None) -> None:
        baseline = {number: pull for number, pull in pulls.items() if pull.created_at < self.watch.since}
        stored = before.open if before else baseline
        spaces = await watches.spaces_of(tx, self.watch, list(pulls)) if pulls else {}
        for number, pull in sorted(pulls.items()):
            if due(pull, stored[number].state if number in stored else None, spaces.get(number)):
                await enqueue(tx, Sync(where=self.watch.where, number=number, updated_at=pull.updated_at))

    async def _enqueue_commands(self, tx: Tx, comments: list[ListedComment], numbers: set[int], now: datetime) -> None:
        """Enqueues the commands on each pull request a second apart, to keep their order."""
        earlier = Counter[int]()
        for comment in sorted(comments, key=lambda each: (each.sent_at, each.id)):
            if comment.edited or comment.number not in numbers or comment.sent_at < now - OLDEST_COMMAND:
                continue
            if job := comment_job(self.watch.where, comment.number, comment, inline=comment.inline):
                await enqueue(tx, job, delay=earlier[comment.number])
                earlier[comment.number] += 1
