"""Reviews of a change that is no pull request: one at a terminal, one sent to the server, or one in a back-test."""

import contextlib
from dataclasses import dataclass, replace

from pydantic import BaseModel

from app.review.actions import review_actions
from app.review.core.batching import PART_CHARACTERS
from app.review.round import lifecycle, rules_loader
from app.review.services import Bases, ReviewServices
from app.review.storage import rounds, spaces
from app.review.storage.assignments import digest
from app.review.storage.rounds import Request, Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import ReviewSpaceAssociation, Space
from app.review.text.wording import to_space
from app.review.workspace.levels import PANELS
from app.review.workspace.settings import Level
from app.source.diff import parts
from app.source.diff.change import Change
from app.store.database import Tx
from app.store.errors import Refused

# What an estimate assumes of each task, rounded from the reviews in docs/quality.md.
CHARACTERS_IN_A_TOKEN = 4
PROMPT_TOKENS = 3500  # its instructions, and the rest of the changed functions
CALLS = 3
LOOKUP_TOKENS = 9000
OUTPUT_TOKENS = 3000  # two thirds of it a guess at reasoning


class Estimate(BaseModel):
    """Of a first review, in which nothing has been read before."""

    model: str | None
    level: str
    files: int
    lines: int
    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float
    priced: bool  # if not, the setting `unknown_price` was assumed


@dataclass(frozen=True)
class CachedHost:
    """The host of a change whose commits are in the git cache already."""

    bases: Bases

    async def fetch_bases(self, space: Space, base_ref: str, head_sha: str) -> Bases:
        return self.bases

    async def fetch(self, space: Space, shas: list[str]) -> None:
        pass


@dataclass(frozen=True)
class Preview:
    """A change and the rules that it would be reviewed under. Making one stores nothing and calls no model."""

    reviews: ReviewServices
    space: Space
    rules: Rules

    @classmethod
    async def of(cls, reviews: ReviewServices, space: Space, bases: Bases, level: Level | None) -> "Preview":
        reviews = replace(reviews, host=CachedHost(bases))
        return cls(reviews, space, await rules_loader.read(reviews, space, Request(level=level)))

    async def change(self) -> Change:
        return await self.reviews.change(self.space, self.rules)

    async def estimate(self, model: str | None) -> Estimate:
        change = await self.change()
        tasks = fresh = cached = 0
        for part in parts.split(change.hunks, PART_CHARACTERS):
            agents = 1 + max(len(PANELS[self.rules.level(path)]) for path in {hunk.path for hunk in part})
            shared = PROMPT_TOKENS + parts.size(part) // CHARACTERS_IN_A_TOKEN
            tasks += agents
            fresh += shared + agents * LOOKUP_TOKENS
            cached += shared * (agents * CALLS - 1)
        read, written = fresh + cached, tasks * OUTPUT_TOKENS
        price = _price(model or "", read, cached, written)
        return Estimate(
            model=model,
            level=self.rules.settings.level,
            files=sum(bool(file.hunks) for file in change.files),
            lines=sum(file.additions + file.deletions for file in change.files if file.hunks),
            calls=tasks * CALLS,
            input_tokens=read,
            output_tokens=written,
            dollars=(read + written) * self.rules.settings.unknown_price / 1e6 if price is None else price,
            priced=price is not None,
        )

    async def enter(self, tx: Tx, model: str | None, owner: str = "") -> Space:
        """Brings the change's space to its head. A branch has one for each model, level and owner.

        So a second review reads only what changed, and none is given another's verdict.
        """
        identity = repr((self.space.head_ref, model, self.rules.settings.level, owner))
        number = 1 + int(digest([identity]), 16) % (2**31 - 1)
        number *= -1 if self.space.number < 0 else 1
        pull = ReviewSpaceAssociation(**dict(self.space) | {"number": number, "pr_id": number})
        if (await spaces.ensure(tx, pull)).sender != pull.sender:  # two digests can give one number
            raise Refused(f"The name {pull.head_ref} cannot be used. Send the change under another branch name.")
        space = await lifecycle.update_pull(tx, pull, await spaces.ticket(tx), quietly=True)
        if space.head_sha != pull.head_sha:
            raise Refused(f"A newer review of {pull.head_ref} has begun.")
        return space


def unsaved(pull: ReviewSpaceAssociation, workspace_id: int, owner: str, name: str) -> Space:
    """Stands in for a space until the level is known, which decides which space the change has."""
    return Space.model_construct(**dict(pull), id=0, workspace_id=workspace_id, owner=owner, name=name)


async def restart(tx: Tx, space: Space, actor: str, level: Level | None, full: bool = False) -> Round:
    """Calls off a round that is still open, since the process that had it may be gone."""
    if (abandoned := await rounds.current(tx, space)) and abandoned.open:
        await lifecycle.cancel_round(tx, space, abandoned.id, to_space("restarted", actor=actor))
    return await review_actions.review(tx, space.id, actor, level=level, full=full)


def _price(model: str, read: int, cached: int, written: int) -> float | None:
    import genai_prices

    usage = genai_prices.Usage(input_tokens=read, cache_read_tokens=cached, output_tokens=written)
    provider, _, name = model.partition(":")
    for seller in provider, None:  # a gateway may serve another provider's model
        with contextlib.suppress(LookupError):
            return float(genai_prices.calc_price(usage, name.rpartition("=")[2], provider_id=seller).total_price)
    return None
