"""Opens a pull request from a pushed branch, through the outbox, and tells the caller what came of it."""

import asyncio
import contextlib
import re
import time
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from app.github.api.client import GitHubError
from app.github.host import Where
from app.github.markers import marked
from app.github.mirror import installations, sync
from app.github.outgoing.sending import Sending
from app.github.services import Services
from app.review.storage.spaces import Space
from app.review.text import safe_text
from app.review.text.wording import phrase
from app.review.views.overview import MAX_BYTES
from app.store import audit, outbox
from app.store.database import notify
from app.store.errors import Refused
from app.store.queue.jobs import enqueue

WAIT_SECONDS = 20
MAX_TITLE = 256  # GitHub's
SUGGESTED_BRANCHES = 100
# What git forbids in a name. The colon also keeps out `owner:branch`, which would open someone's fork as the App.
NOT_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")
CODE_OR_MENTION = re.compile(r"`[^`]*`|`|(?<![A-Za-z0-9])@(?P<name>[A-Za-z0-9][\w-]*+)(?P<team>/[\w-]+)?")

say = partial(phrase, "publishing.j2")


def _branch(name: str) -> str:
    if found := NOT_A_BRANCH.search(name):
        raise ValueError(f"name a branch of this repository, which cannot contain {found[0]!r}")
    if not (name := name.removeprefix("refs/heads/")):
        raise ValueError("name a branch")
    return name


def _title(text: str) -> str:
    title = " ".join(safe_text.plain(text).split())
    if not 0 < len(title) <= MAX_TITLE:
        raise ValueError(f"a title has 1 to {MAX_TITLE} characters")
    return title


def _without_mentions(title: str, owner: str) -> str:
    """Puts them in code spans, since a title has no escapes. `@types/node` is none: only the owner has teams here."""

    def defused(found: re.Match[str]) -> str:
        if not found["name"]:
            return "'" if found[0] == "`" else found[0]  # a lone backtick would pair with one that is added
        return found[0] if found["team"] and found["name"].lower() != owner.lower() else f"`{found[0]}`"

    return CODE_OR_MENTION.sub(defused, title)


Branch = Annotated[str, Field(max_length=255), AfterValidator(_branch)]


class Proposal(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    head: Branch = Field(description="The branch with the change, already pushed to this repository.")
    base: Annotated[Branch | None, BeforeValidator(lambda name: name or None)] = Field(
        None, description="The branch to merge into. Unset: the default branch."
    )
    title: Annotated[str, Field(max_length=MAX_TITLE), AfterValidator(_title)]
    body: str = Field("", max_length=60_000, description="Markdown. Mentions, references and links are shown as text.")
    draft: bool = Field(False, description="A draft is reviewed once it is ready, or when someone asks.")


class OpenPullRequest(BaseModel):
    """The outbox write, with the fields that are sent to GitHub."""

    head: str
    base: str | None
    title: str
    body: str
    draft: bool


@dataclass(frozen=True)
class Opened:
    number: int
    url: str
    space: Space | None  # None if GitHub does not show the pull request yet


async def publish(
    services: Services, where: Where, proposal: Proposal, actor: str, *, as_typed: bool = False
) -> Opened | None:
    """Opens the pull request, or raises Refused. Returns None if GitHub is slow, and the outbox goes on trying.

    `as_typed` is for a person's own words. A model's are made inert.
    """
    body = await asyncio.to_thread(say, "description", body=proposal.body, actor=actor, as_typed=as_typed)
    if (size := len(body.encode())) > MAX_BYTES:
        raise Refused(f"The body comes to {size:,} bytes as it would be posted, and GitHub takes {MAX_BYTES:,}.")
    if not await installations.admits_owner_of(services, where):
        raise Refused(f"The account {where.owner} is not among the operator's admitted accounts.")
    title = proposal.title if as_typed else _without_mentions(proposal.title, where.owner)
    write = OpenPullRequest(**proposal.model_dump() | {"title": title, "body": body})
    async with services.db.workspace(where.installation_id) as tx:
        await audit.record(tx, actor, "pull.publish", repository_id=where.repository_id, head=write.head)
        write_id = await outbox.put(tx, where.repository_id, f"open:{where.repository_id}:{write.head}", write)
    if (number := await _wait_for_number(services, where, write_id)) is None:
        return None
    space = None
    with contextlib.suppress(GitHubError, Refused):  # it is open, whatever happens here
        space = await sync.read(services, where, number)
    return Opened(number, f"{services.store.settings.github_url}/{where.slug}/pull/{number}", space)


async def branches(services: Services, where: Where) -> list[str]:
    """Lists branches to suggest in a form, or none if GitHub fails."""
    with contextlib.suppress(GitHubError):
        listed = await where.api(services.github).get("/branches", per_page=SUGGESTED_BRANCHES)
        return [branch["name"] for branch in listed]
    return []


async def open_pull_request(sending: Sending, write: OpenPullRequest) -> None:
    """Sends the write. A refused one is kept for Retry, with its text, unless its caller is still there to be told."""
    try:
        number = await _open(sending, write)
    except GitHubError as error:
        raise (error if error.transient else Refused(say("refused", error=error))) from None
    async with sending.tx() as tx:
        query = "INSERT INTO publications (write_id, number) VALUES ($1, $2) ON CONFLICT DO NOTHING"
        await tx.execute(query, sending.write.id, number)
        await notify(tx, outbox.topic(sending.write.id))
        await enqueue(tx, sync.Sync(where=sending.where, number=number))  # its webhook may never come


async def _open(sending: Sending, write: OpenPullRequest) -> int:
    where, head = sending.where, f"{sending.where.owner}:{write.head}"
    if sending.write.maybe_sent and (earlier := await sending.find("/pulls", head=head, state="all")):
        return int(earlier["number"])
    base = write.base or (await sending.api.get(""))["default_branch"]
    try:
        data = write.model_dump() | {"base": base, "body": marked(write.body, sending.write.marker)}
        return int((await sending.post("/pulls", data))["number"])
    except GitHubError as error:
        if error.status != 422:
            raise
        if "pull request already exists" in str(error):
            if earlier := await sending.find("/pulls", head=head, base=base):  # an attempt that took its time
                return int(earlier["number"])
            other = await anext(sending.api.pages("/pulls", head=head, base=base), None)
            raise Refused(say("already_open", head=write.head, base=base, pull=other)) from None
        if re.search(r"\bhead (is )?invalid", str(error)):
            raise Refused(say("no_head", slug=where.slug, head=write.head)) from None
        if re.search(r"\bbase (is )?invalid", str(error)):
            raise Refused(say("no_base", slug=where.slug, base=base)) from None
        if "No commits between" in str(error):
            raise Refused(say("no_commits", head=write.head, base=base)) from None
        raise


async def _wait_for_number(services: Services, where: Where, write_id: int) -> int | None:
    query = "SELECT number, status, error FROM outbox LEFT JOIN publications ON write_id = id WHERE id = $1"
    deadline = time.monotonic() + WAIT_SECONDS
    with services.db.watch(outbox.topic(write_id)) as answered:
        async for _ in answered:
            async with services.db.workspace(where.installation_id) as tx:
                number, status, error = await tx.fetchrow(query, write_id) or (None, None, "")
                if status == "failed":
                    await outbox.discard(tx, write_id)
            if status == "failed":
                raise Refused(error)
            answered.patience = deadline - time.monotonic()
            if number or answered.patience <= 0:
                break
    return number
