"""How much of each budget is spent. It is read from the run logs before each call, so it holds across replicas."""

from datetime import UTC, datetime

from app.engine import run_logs
from app.engine.run_logs import Spend
from app.engine.task import Budget
from app.review.storage import rounds
from app.review.storage.spaces import Space
from app.review.workspace.settings import Limits
from app.store.database import Database, Tx

STEPS = 60


def dollars(spend: Spend, limits: Limits) -> float:
    return spend.cost + spend.unpriced_tokens * limits.unknown_price / 1e6


def month_start() -> datetime:
    return datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)


async def used(tx: Tx, space: Space, charged_to: int, limits: Limits) -> tuple[float, str]:
    """The share that is spent of the tightest budget, and its name."""
    spent = [("a round", limits.round_budget, await run_logs.spend(tx, charged_to=[charged_to]))]
    if limits.month_budget is not None:
        spent.append(("the month", limits.month_budget, await run_logs.spend(tx, since=month_start())))
    if space.outside:
        day = await run_logs.spend(tx, charged_to=await rounds.charged_to_author(tx, space.author))
        spent.append(("an outside author's day", limits.outside_day_budget, day))
    return max((dollars(spend, limits) / cap if cap else 1, f"${cap:g} for {name}") for name, cap, spend in spent)


def budget(db: Database, space: Space, charged_to: int, limits: Limits, seconds: float, steps: int = STEPS) -> Budget:
    async def used_now() -> tuple[float, str]:
        async with db.workspace(space.workspace_id) as tx:
            return await used(tx, space, charged_to, limits)

    return Budget(steps, seconds, used_now)
