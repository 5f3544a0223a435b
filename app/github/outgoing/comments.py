"""Posts reviews, replies and reactions, each once."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

from app.github.api.client import Api, GitHubError
from app.github.markers import finding_of, mark_of, marked
from app.github.outgoing.sending import Sending
from app.review.core import transitions
from app.review.storage import findings, lessons, posts, rounds, spaces
from app.review.storage.assignments import digest
from app.review.storage.findings import Finding
from app.review.storage.posts import NoteThread, Placed, PostReview, React, Reply, Restate
from app.review.storage.spaces import Space
from app.review.text.wording import phrase
from app.review.views import overview, review_body
from app.review.views.overview import Links

THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } } } } } }"""
RESOLVE = "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { id } } }"
UNRESOLVE = "mutation($id: ID!) { unresolveReviewThread(input: {threadId: $id}) { thread { id } } }"
HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


async def post_review(sending: Sending, post: PostReview) -> None:
    """One bad anchor rejects a whole review, without saying which. Each further try is less ambitious."""
    async with sending.tx() as tx:
        space = await spaces.get(tx, post.space_id)
        now = await review_body.overview_now(tx, space)
    path, links = f"/pulls/{space.number}/reviews", Links(sending.services.store.settings, space)

    def compose(entries: Sequence[Placed]) -> dict[str, Any]:
        body = marked(review_body.text(entries, post.head_sha, now, links), sending.write.marker)
        return {"event": "COMMENT", "body": body, "comments": [_inline(each, links) for each in entries if each.lines]}

    async def accepted(entries: Sequence[Placed]) -> bool:
        try:
            await sending.post(path, await asyncio.to_thread(compose, entries) | {"commit_id": post.head_sha})
        except GitHubError as error:
            if error.status != 422:
                raise
            return False
        return True

    if await sending.arrived_in(path):
        await _unthread(sending, post, await _without_comment(sending, space, post))
        return
    if not (entries := await _still_open(sending, post)) or await accepted(entries):
        return
    checked = await _on_githubs_diff(sending, space, entries)
    listed = [each.model_copy(update={"lines": None}) for each in entries]
    if checked in (entries, listed) or not await accepted(checked):
        checked = listed
        if not await accepted(listed):
            await sending.post(path, compose(listed))  # the commit was pushed away
    await _unthread(sending, post, [a.finding for a, b in zip(entries, checked, strict=True) if a.lines != b.lines])


async def _still_open(sending: Sending, post: PostReview) -> list[Placed]:
    """A review that was held up leaves out what has been closed since, and gives the rest their present wording."""
    entries = []
    async with sending.tx() as tx:
        await spaces.locked(tx, post.space_id)
        now = {
            finding.number: finding
            for finding in await findings.of(tx, post.space_id)
            if finding.posted_in == post.round_id
        }
        for placed in (each for each in post.findings if each.finding.number in now):
            if (finding := now[placed.finding.number]).status == "open":
                as_placed = placed.finding.model_copy(update=finding.model_dump(include={"title", "body", "priority"}))
                entries.append(placed.model_copy(update={"finding": as_placed}))
            else:
                await findings.save(tx, transitions.unpost(finding))
    return entries


async def _without_comment(sending: Sending, space: Space, post: PostReview) -> list[Finding]:
    """The answer that was lost may have been to a less ambitious try."""
    slug = (await sending.services.github.identity()).slug
    commented = {finding_of(comment, slug) async for comment in sending.pages(f"/pulls/{space.number}/comments")}
    async with sending.tx() as tx:
        due = {
            finding.number
            for finding in await findings.of(tx, space.id)
            if finding.posted_in == post.round_id and finding.threaded
        }
    return [each.finding for each in post.findings if each.finding.number in due - commented]


async def _unthread(sending: Sending, post: PostReview, refused: list[Finding]) -> None:
    """Findings that were to have a comment, and got none, become annotations like the others in the body."""
    async with sending.tx() as tx:
        space = await spaces.locked(tx, post.space_id)
        for finding in refused:
            now = await findings.get(tx, space.id, finding.number)
            await findings.save(tx, transitions.post(now, post.round_id, threaded=False))
        if annotate := [finding for finding in refused if finding.side == "head"]:
            await posts.show_check(tx, space, await rounds.get(tx, post.round_id), annotate)


async def note_thread(sending: Sending, post: NoteThread) -> None:
    """Says what is true now. If the status has changed again, a later write says so, and this one is dropped."""
    async with sending.tx() as tx:
        space, finding = await spaces.get(tx, post.space_id), await findings.get(tx, post.space_id, post.finding.number)
        lesson = await lessons.of_dismissal(tx, space.repository_id, space.number, finding.number)
    if finding.status != post.finding.status or finding.status != finding.told_status:
        return
    thread, marks = await _thread_of(sending, space, finding)
    if thread is None:
        return
    # With no reply from the App, a thread says that its finding is open.
    said = next((mark for mark in reversed(marks) if mark.startswith("is-")), None if marks else "is-open")
    if said != f"is-{finding.status}" and str(sending.write.marker) not in marks:
        links = Links(sending.services.store.settings, space)
        body = phrase("comments.j2", "note", finding=finding, links=links, lesson=lesson)
        path = f"/pulls/{space.number}/comments/{thread}/replies"
        await sending.post(path, {"body": marked(body, f"is-{finding.status}")})
    if (await sending.services.github.permissions(space.workspace_id)).get("contents") == "write":
        with contextlib.suppress(GitHubError):  # the reply has said it all, so a refusal here is no failure
            await set_resolved(sending.api, space, thread, finding.status != "open")


async def restate(sending: Sending, post: Restate) -> None:
    """Tells a thread its finding's present wording, unless that is what it last said."""
    async with sending.tx() as tx:
        space, finding = await spaces.get(tx, post.space_id), await findings.get(tx, post.space_id, post.finding.number)
    if finding.status != "open" or finding.wording != post.finding.wording:
        return
    thread, marks = await _thread_of(sending, space, finding)
    mark = "says-" + digest([*finding.wording])
    if thread and mark != next((each for each in reversed(marks) if each.startswith("says-")), None):
        links = Links(sending.services.store.settings, space)
        body = phrase("comments.j2", "remains", finding=finding, head=post.head_sha, links=links)
        path = f"/pulls/{space.number}/comments/{thread}/replies"
        await sending.post(path, {"body": marked(body, mark)})


async def _thread_of(sending: Sending, space: Space, finding: Finding) -> tuple[int | None, list[str]]:
    """The id of a finding's comment, unless that was deleted, and the marks of the App's replies to it."""
    slug = (await sending.services.github.identity()).slug
    comments = [comment async for comment in sending.pages(f"/pulls/{space.number}/comments")]
    thread = next(
        (comment["id"] for comment in reversed(comments) if finding_of(comment, slug) == finding.number), None
    )
    replies = (comment for comment in comments if thread and comment.get("in_reply_to_id") == thread)
    return thread, [mark for comment in replies if (mark := mark_of(comment, slug))]


async def reply(sending: Sending, post: Reply) -> None:
    async with sending.tx() as tx:
        number = (await spaces.get(tx, post.space_id)).number
        for finding, status in post.holds_while.items():
            if (await findings.get(tx, post.space_id, finding)).status != status:
                return
    listing = f"/pulls/{number}/comments" if post.thread else f"/issues/{number}/comments"
    if not await sending.arrived_in(listing):
        path = f"{listing}/{post.thread}/replies" if post.thread else listing
        await sending.post(path, {"body": marked(post.body, sending.write.marker)})


async def react(sending: Sending, post: React) -> None:
    try:
        await sending.post(f"/{post.comment}/reactions", {"content": "eyes"})
    except GitHubError as error:
        if error.status != 404:  # the comment was deleted
            raise


def _inline(placed: Placed, links: Links) -> dict[str, Any]:
    assert placed.lines
    (start, end), side = placed.lines, "RIGHT" if placed.finding.side == "head" else "LEFT"
    comment = {
        "path": placed.path,
        "line": end,
        "side": side,
        "body": marked(overview.comment(placed, links), placed.finding.id),
    }
    return comment | ({"start_line": start, "start_side": side} if start < end else {})


async def _on_githubs_diff(sending: Sending, space: Space, entries: Sequence[Placed]) -> list[Placed]:
    """GitHub's diff can differ from git's, and has no lines at all for a large file."""
    patches = {file["filename"]: file.get("patch", "") async for file in sending.pages(f"/pulls/{space.number}/files")}

    def fits(placed: Placed) -> bool:
        hunks = (
            found[2:] if placed.finding.side == "head" else found[:2]
            for found in HUNK.findall(patches.get(placed.path, ""))
        )
        start, end = placed.lines or (0, 0)
        return any(int(first) <= start and end < int(first) + int(count or 1) for first, count in hunks)

    return [each if fits(each) else each.model_copy(update={"lines": None}) for each in entries]


async def set_resolved(api: Api, space: Space, comment_id: int, resolved: bool) -> None:
    async for first, thread in threads(api, space):
        if first == comment_id and thread["isResolved"] != resolved:
            await api.graphql(RESOLVE if resolved else UNRESOLVE, id=thread["id"])


async def threads(api: Api, space: Space) -> AsyncIterator[tuple[int, Any]]:
    """Each review thread, after the id of its first comment."""
    page = {"hasNextPage": True, "endCursor": None}
    while page["hasNextPage"]:
        answer = await api.graphql(
            THREADS, owner=space.owner, name=space.name, number=space.number, after=page["endCursor"]
        )
        found = answer["repository"]["pullRequest"]["reviewThreads"]
        for thread in found["nodes"]:
            for first in thread["comments"]["nodes"]:
                yield int(first["fullDatabaseId"]), thread
        page = found["pageInfo"]
