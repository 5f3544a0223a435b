"""Posts reviews, replies and reactions, each once."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

from app.github.api.client import Api, GitHubError
from app.github.markers import mark_of, marked, node_of
from app.github.outgoing.sending import Sending
from app.review.account import transitions
from app.review.records import lessons, nodes, posts, rounds, spaces
from app.review.records.duties import digest
from app.review.records.nodes import ReviewNode
from app.review.records.posts import NoteThread, Placed, PostReview, React, Reply, Restate
from app.review.records.spaces import Space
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
        now = await review_body.overview_now(tx, space, post)
    path, links = f"/pulls/{space.number}/reviews", Links(sending.services.store.settings, space)

    def compose(findings: Sequence[Placed]) -> dict[str, Any]:
        body = marked(review_body.text(findings, now, links), sending.write.marker)
        return {"event": "COMMENT", "body": body, "comments": [_inline(each, links) for each in findings if each.lines]}

    async def accepted(findings: Sequence[Placed]) -> bool:
        try:
            await sending.post(path, await asyncio.to_thread(compose, findings) | {"commit_id": post.head_sha})
        except GitHubError as error:
            if error.status != 422:
                raise
            return False
        return True

    if await sending.arrived_in(path):
        await _unthread(sending, post, await _without_comment(sending, space, post))
        return
    if not (findings := await _still_open(sending, post)) or await accepted(findings):
        return
    checked = await _on_githubs_diff(sending, space, findings)
    listed = [each.model_copy(update={"lines": None}) for each in findings]
    if checked in (findings, listed) or not await accepted(checked):
        checked = listed
        if not await accepted(listed):
            await sending.post(path, compose(listed))  # the commit was pushed away
    await _unthread(sending, post, [a.node for a, b in zip(findings, checked, strict=True) if a.lines != b.lines])


async def _still_open(sending: Sending, post: PostReview) -> list[Placed]:
    """A review that was held up leaves out what has been closed since, and gives the rest their present wording."""
    findings = []
    async with sending.tx() as tx:
        await spaces.locked(tx, post.space_id)
        now = {node.number: node for node in await nodes.of(tx, post.space_id) if node.posted_in == post.round_id}
        for placed in (each for each in post.findings if each.node.number in now):
            if (node := now[placed.node.number]).status == "open":
                as_placed = placed.node.model_copy(update=node.model_dump(include={"title", "body", "priority"}))
                findings.append(placed.model_copy(update={"node": as_placed}))
            else:
                await nodes.save(tx, transitions.unpost(node))
    return findings


async def _without_comment(sending: Sending, space: Space, post: PostReview) -> list[ReviewNode]:
    """The answer that was lost may have been to a less ambitious try."""
    slug = (await sending.services.github.identity()).slug
    commented = {node_of(comment, slug) async for comment in sending.pages(f"/pulls/{space.number}/comments")}
    async with sending.tx() as tx:
        due = {
            node.number for node in await nodes.of(tx, space.id) if node.posted_in == post.round_id and node.threaded
        }
    return [each.node for each in post.findings if each.node.number in due - commented]


async def _unthread(sending: Sending, post: PostReview, refused: list[ReviewNode]) -> None:
    """Findings that were to have a comment, and got none, become annotations like the others in the body."""
    async with sending.tx() as tx:
        space = await spaces.locked(tx, post.space_id)
        for node in refused:
            now = await nodes.get(tx, space.id, node.number)
            await nodes.save(tx, transitions.post(now, post.round_id, threaded=False))
        if annotate := [node for node in refused if node.side == "head"]:
            await posts.show_check(tx, space, await rounds.get(tx, post.round_id), annotate)


async def note_thread(sending: Sending, post: NoteThread) -> None:
    """Says what is true now. If the status has changed again, a later write says so, and this one is dropped."""
    async with sending.tx() as tx:
        space, node = await spaces.get(tx, post.space_id), await nodes.get(tx, post.space_id, post.node.number)
        lesson = await lessons.of_dismissal(tx, space.repository_id, space.number, node.number)
    if node.status != post.node.status or node.status != node.told_status:
        return
    thread, marks = await _thread_of(sending, space, node)
    if thread is None:
        return
    # With no reply from the App, a thread says that its finding is open.
    said = next((mark for mark in reversed(marks) if mark.startswith("is-")), None if marks else "is-open")
    if said != f"is-{node.status}" and str(sending.write.marker) not in marks:
        links = Links(sending.services.store.settings, space)
        body = phrase("comments.j2", "note", node=node, links=links, lesson=lesson)
        path = f"/pulls/{space.number}/comments/{thread}/replies"
        await sending.post(path, {"body": marked(body, f"is-{node.status}")})
    if (await sending.services.github.permissions(space.workspace_id)).get("contents") == "write":
        with contextlib.suppress(GitHubError):  # the reply has said it all, so a refusal here is no failure
            await set_resolved(sending.api, space, thread, node.status != "open")


async def restate(sending: Sending, post: Restate) -> None:
    """Tells a thread its finding's present wording, unless that is what it last said."""
    async with sending.tx() as tx:
        space, node = await spaces.get(tx, post.space_id), await nodes.get(tx, post.space_id, post.node.number)
    if node.status != "open" or node.wording != post.node.wording:
        return
    thread, marks = await _thread_of(sending, space, node)
    mark = "says-" + digest([*node.wording])
    if thread and mark != next((each for each in reversed(marks) if each.startswith("says-")), None):
        links = Links(sending.services.store.settings, space)
        body = phrase("comments.j2", "remains", node=node, head=post.head_sha, links=links)
        path = f"/pulls/{space.number}/comments/{thread}/replies"
        await sending.post(path, {"body": marked(body, mark)})


async def _thread_of(sending: Sending, space: Space, node: ReviewNode) -> tuple[int | None, list[str]]:
    """The id of a finding's comment, unless that was deleted, and the marks of the App's replies to it."""
    slug = (await sending.services.github.identity()).slug
    comments = [comment async for comment in sending.pages(f"/pulls/{space.number}/comments")]
    thread = next((comment["id"] for comment in reversed(comments) if node_of(comment, slug) == node.number), None)
    replies = (comment for comment in comments if thread and comment.get("in_reply_to_id") == thread)
    return thread, [mark for comment in replies if (mark := mark_of(comment, slug))]


async def reply(sending: Sending, post: Reply) -> None:
    async with sending.tx() as tx:
        number = (await spaces.get(tx, post.space_id)).number
        for node, status in post.holds_while.items():
            if (await nodes.get(tx, post.space_id, node)).status != status:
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
    (start, end), side = placed.lines, "RIGHT" if placed.node.side == "head" else "LEFT"
    comment = {
        "path": placed.path,
        "line": end,
        "side": side,
        "body": marked(overview.comment(placed, links), placed.node.id),
    }
    return comment | ({"start_line": start, "start_side": side} if start < end else {})


async def _on_githubs_diff(sending: Sending, space: Space, findings: Sequence[Placed]) -> list[Placed]:
    """GitHub's diff can differ from git's, and has no lines at all for a large file."""
    patches = {file["filename"]: file.get("patch", "") async for file in sending.pages(f"/pulls/{space.number}/files")}

    def fits(placed: Placed) -> bool:
        hunks = (
            found[2:] if placed.node.side == "head" else found[:2]
            for found in HUNK.findall(patches.get(placed.path, ""))
        )
        start, end = placed.lines or (0, 0)
        return any(int(first) <= start and end < int(first) + int(count or 1) for first, count in hunks)

    return [each if fits(each) else each.model_copy(update={"lines": None}) for each in findings]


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
