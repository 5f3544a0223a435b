"""The tools. Each calls the function that pages and commands call, and its docstring is what an agent reads."""

import base64
from datetime import UTC, datetime
from urllib.parse import quote

from app.engine.models import model_access
from app.engine.wording import storable
from app.github.api.client import GitHubError
from app.github.host import Where
from app.github.mirror import sync
from app.github.outgoing import publishing
from app.mcp import schemas
from app.mcp.calls import Caller, Tool
from app.mcp.hosting import commit_of
from app.mcp.waiting import wait_for_answer, wait_for_verdict
from app.review.actions import local_actions, review_actions
from app.review.actions.local_actions import Preview
from app.review.agents import questions
from app.review.core.forms import number_of
from app.review.storage import findings, rounds, spaces, uploads
from app.review.storage.questions import Asked
from app.review.storage.spaces import ReviewSpaceAssociation
from app.review.storage.uploads import Upload
from app.review.views import activity, directory
from app.review.views.overview import Links
from app.source.secrets.masking import mask
from app.store.database import Tx
from app.store.errors import Refused


async def ensure_space(caller: Caller, given: schemas.EnsureSpace) -> schemas.Ensured:
    """Get the space_id of a pull request, which the other tools take. Safe to repeat, and starts no review."""
    where = await caller.repository(given.repo_owner, given.repo_name)
    if caller.token.read_only:
        async with caller.tx() as tx:
            space = await spaces.find(tx, where.repository_id, given.pr_number)
        if space is None:
            raise Refused(f"pr_number: {where.slug}#{given.pr_number} has no space, and this token is read-only.")
    else:
        try:
            space = await sync.read(caller.services, where, given.pr_number, quietly=True)
        except Refused as error:
            raise Refused(f"pr_number: {error}") from None
    facts = space.model_dump(include={"state", "draft", "head_sha"})
    return schemas.Ensured(space_id=space.id, url=Links(caller.services.store.settings, space).details, **facts)


async def publish(caller: Caller, given: schemas.Publish) -> schemas.Published:
    """Open a pull request from a branch that you have pushed. Its review starts by itself: call wait_for_verdict."""
    where = await caller.repository(given.repo_owner, given.repo_name)
    if (opened := await publishing.publish(caller.services, where, given, caller.token.actor)) is None:
        return schemas.Published(status="pending")
    space = opened.space
    known = {"space_id": space.id, **space.model_dump(include={"pr_id", "head_sha"})} if space else {}
    return schemas.Published(status="opened", pr_number=opened.number, url=opened.url, **known)


async def review_change(caller: Caller, given: schemas.ReviewChange) -> schemas.Received:
    """Review a diff that you have not pushed, under the team's rules. Returns at once: call wait_for_verdict next.

    Nothing is posted, and no pull request's check is affected. After a fix, send the whole diff again.
    """
    services, token = caller.services, caller.token
    where = await caller.repository(given.repo_owner, given.repo_name)
    diff, (base, tip) = _diff(given), await _base(caller, where, given.base)
    pull = ReviewSpaceAssociation(
        repository_id=where.repository_id,
        number=-1,  # negative, so that no pull request can draw on this review
        pr_id=-1,
        title=mask(storable(given.title or f"Changes on {given.branch}")),
        body=mask(storable(given.body)),
        author=token.actor,
        sender=token.sender,
        head_ref=mask(storable(given.branch)),
        head_sha=given.parent_sha,
        base_ref=base,
        base_sha=tip,
        updated_at=datetime.now(UTC),
    )
    space = local_actions.unsaved(pull, token.workspace_id, where.owner, where.name)
    try:
        bases = await services.host.fetch_bases(space, tip, given.parent_sha)
    except Refused as error:
        raise Refused(f"parent_sha: GitHub cannot compare {given.parent_sha[:12]} with {base}. {error}") from None
    space.head_sha = await commit_of(services.host, space, given.parent_sha, diff)
    bases = bases._replace(merge_base=given.parent_sha) if given.only_diff else bases
    preview = await Preview.of(services.reviews, space, bases, given.level)
    model = access.model if (access := model_access(services.store.settings)) else None
    if given.estimate_only:
        return schemas.Received(head_sha=space.head_sha, estimate=await preview.estimate(model))
    async with caller.tx() as tx:
        space = await preview.enter(tx, model, owner=str(token.id))
        upload = Upload(head_sha=space.head_sha, parent=given.parent_sha, diff=diff, only_diff=given.only_diff)
        await uploads.put(tx, space.id, upload)
        # The same diff sent twice joins the round that is reading it.
        if given.full or not ((round := await rounds.current(tx, space)) and round.open):
            await local_actions.restart(tx, space, token.actor, given.level, given.full)
    return schemas.Received(space_id=space.id, head_sha=space.head_sha)


async def dispatch_reviewers(caller: Caller, given: schemas.Dispatch) -> schemas.Dispatched:
    """Send reviewers, by role, to a pull request. Returns at once; wait_for_verdict gives what they found.

    Every workspace starts with the roles reviewer, qa, architect, security and performance.
    """
    space = await caller.fresh(given.space_id)
    async with caller.tx() as tx:
        done = await review_actions.dispatch(tx, space.id, caller.token.actor, given.reviewers, given.concurrency)
    matched = [schemas.Matched(role=asked.role, scope=asked.scope, agent=agent) for asked, agent in done.dispatched]
    return schemas.Dispatched(dispatched=matched, unmatched=done.unmatched, round_id=done.round_id)


async def start_review(caller: Caller, given: schemas.StartReview) -> schemas.Started:
    """Review the pull request's head, and return at once. Only what is unread or failed is read.

    A push starts a review by itself. Use this for a draft, or after the verdict `incomplete`.
    """
    space = await caller.fresh(given.space_id)
    async with caller.tx() as tx:
        round = await review_actions.review(tx, space.id, caller.token.actor, level=given.level, full=given.full)
    return schemas.Started(round_id=round.id, head_sha=round.head_sha)


async def list_findings(caller: Caller, given: schemas.ListFindings) -> schemas.Listed:
    """List findings as they stand, worst first, with the code, the evidence and any suggested fix. Does not wait.

    Lines are those of each finding's `sha`. `proposed` ones have not been checked by the lead yet.
    """
    space = await caller.space(given.space_id)
    async with caller.tx() as tx:
        known = await findings.of(tx, space.id)
    found = [finding for finding in known if given.status in (finding.status, "all")]
    found.sort(key=lambda finding: finding.priority)
    page = found[given.offset :][: schemas.PAGE_SIZE]
    readable = await caller.readable({place.repository_id for finding in page for place in finding.linked_evidence})
    linked = {
        finding.id: places
        for finding in page
        if (places := [place for place in finding.linked_evidence if place.repository_id in readable])
    }
    return schemas.Listed(**schemas.Findings.page(found, given.offset), linked_evidence=linked)


async def add_finding(caller: Caller, given: schemas.AddFinding) -> findings.Facts:
    """Report a fault in the pull request, by quoting its code. It is posted and counted if the lead confirms it.

    p0 blocks the merge, p1 holds it, p2 is worth fixing, p3 is minor. A known fault gives the finding that has it.
    """
    space = await caller.fresh(given.space_id)
    finding = await review_actions.add_finding(caller.services.reviews, space, caller.token.actor, given)
    return findings.Facts(**finding.facts())


async def dispute_finding(caller: Caller, given: schemas.Dispute) -> schemas.Disputed:
    """Tell the lead why an open finding is wrong, and wait for its answer. A finding can be disputed three times.

    If the code bears you out, the lead withdraws the finding or lowers its priority. An assertion is not enough.
    """
    space, number = await caller.fresh(given.space_id), number_of(given.finding_id)
    async with caller.tx() as tx:
        await questions.dispute(tx, space.id, Asked(by=caller.token.actor, text=given.reason, finding=number))
    answer = await wait_for_answer(caller, space.id, number, given.timeout_seconds)
    async with caller.tx() as tx:
        return schemas.Disputed(answer=answer, finding=await _facts(tx, space.id, number))


async def dismiss_finding(caller: Caller, given: schemas.Dismiss) -> findings.Facts:
    """Dismiss a finding that is wrong, in your token's name. One that you fixed closes by itself after the push."""
    space, number = await caller.space(given.space_id), number_of(given.finding_id)
    async with caller.tx() as tx:
        await review_actions.dismiss(tx, space.id, caller.token.actor, number, given.reason, teach=False)
        return await _facts(tx, space.id, number)


async def defer_finding(caller: Caller, given: schemas.Dismiss) -> findings.Facts:
    """Clear a finding that is right but will be fixed later. It stays on record after the merge."""
    space, number = await caller.space(given.space_id), number_of(given.finding_id)
    async with caller.tx() as tx:
        await review_actions.defer(tx, space.id, caller.token.actor, number, given.reason)
        return await _facts(tx, space.id, number)


async def reopen_finding(caller: Caller, given: schemas.OnFinding) -> findings.Facts:
    """Make a closed finding count towards the verdict again."""
    space, number = await caller.space(given.space_id), number_of(given.finding_id)
    async with caller.tx() as tx:
        await review_actions.reopen(tx, space.id, caller.token.actor, number)
        return await _facts(tx, space.id, number)


async def list_runs(caller: Caller, given: schemas.ListRuns) -> schemas.Runs:
    """List agents' runs, with their status and cost in US dollars: a pull request's latest, or all that are live."""
    if given.space_id:
        await caller.check("space_id", given.space_id)
        async with caller.tx() as tx:
            rows = (await activity.runs_in(tx, given.space_id))[-activity.MOST_LIVE :]
    else:
        async with caller.tx() as tx:
            reached = {each.id: each for each in await directory.repositories(tx) if caller.token.reaches(each.id)}
            rows = await activity.live_runs(tx, list(reached), caller.token.sender)
        roles = {each: await caller.role(reached[each]) for each in {row["repository_id"] for row in rows}}
        rows = [row for row in rows if roles[row["repository_id"]]]
    return schemas.Runs(runs=[schemas.Run(**row) for row in rows])


async def stop_run(caller: Caller, given: schemas.StopRun) -> schemas.Run:
    """Stop one agent's run. What it was to read stays unread, so the verdict cannot be `ship` until start_review."""
    await caller.check("run_id", given.run_id)
    async with caller.tx() as tx:
        run = await activity.run(tx, given.run_id)
        assert run
        if not run["ended_at"]:
            await review_actions.stop_run(tx, given.run_id, caller.token.actor)
        return schemas.Run(**await activity.run(tx, given.run_id) or run)


def _diff(given: schemas.ReviewChange) -> bytes:
    try:
        return base64.b64decode(given.diff) if given.encoding == "base64" else given.diff.encode()
    except ValueError:
        raise Refused(f"diff: it is not valid {given.encoding}.") from None


async def _base(caller: Caller, where: Where, branch: str | None) -> tuple[str, str]:
    """Returns the branch that the rules come from, and its tip on GitHub."""
    api = caller.services.github.installation(where.installation_id)
    name: str = branch or (await api.get(where.path))["default_branch"]
    try:
        return name, (await api.get(f"{where.path}/commits/heads/{quote(name)}", per_page=1))["sha"]
    except GitHubError as error:
        raise (error if error.transient else Refused(f"base: {where.slug} has no branch {name}.")) from None


async def _facts(tx: Tx, space_id: int, number: int) -> findings.Facts:
    finding = await findings.get(tx, space_id, number)
    return findings.Facts(**finding.facts())


TOOLS = {
    tool.listing.name: tool
    for tool in (
        Tool("pr_ensure_space", ensure_space, writes=False),
        Tool("pr_lifecycle_publish", publish, writes=True),
        Tool("review_change", review_change, writes=True),
        Tool("dispatch_reviewers", dispatch_reviewers, writes=True),
        Tool("start_review", start_review, writes=True),
        Tool("wait_for_verdict", wait_for_verdict, writes=False),
        Tool("list_findings", list_findings, writes=False),
        Tool("add_finding", add_finding, writes=True),
        Tool("dispute_finding", dispute_finding, writes=True),
        Tool("dismiss_finding", dismiss_finding, writes=True, dismisses=True),
        Tool("defer_finding", defer_finding, writes=True, dismisses=True),
        Tool("reopen_finding", reopen_finding, writes=True),
        Tool("list_runs", list_runs, writes=False),
        Tool("stop_run", stop_run, writes=True),
    )
}
