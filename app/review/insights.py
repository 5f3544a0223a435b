"""Whether reviews are worth their cost: what became of findings, how long verdicts took, and what was spent."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from app.engine.runs import Spend
from app.review.budgets import month_start
from app.review.directory import ACCOUNTS
from app.store.database import Tx

DAY = "(created_at AT TIME ZONE 'UTC')::date"
NOTHING = Spend(0, 0, 0, 0, 0, 0)


@dataclass(frozen=True)
class Insights:
    days: list[date]
    outcomes: Counter[str]  # of the findings that were posted on pull requests since merged
    by_agent: dict[str, Counter[str]]  # a finding counts for each agent that reported it
    by_repository: dict[int, Counter[str]]
    seconds: dict[date | None, tuple[float, float]]  # to a verdict, median and 90th percentile; None is all days
    spend: dict[date, Spend]  # covers the present month too


async def of(tx: Tx, scope: Sequence[int] | None, days: int) -> Insights:
    """With no scope, the whole workspace. Days are UTC's, and the last is today."""
    since = datetime.combine(datetime.now(UTC).date() - timedelta(days - 1), time(), UTC)
    spaces = "space_id IN (SELECT space_id FROM review_space_associations WHERE repository_id = ANY($2))"
    accounts = f"account IN (SELECT id FROM {ACCOUNTS} account WHERE {spaces})"
    if scope is None:
        spaces = accounts = "$2::bigint[] IS NULL"
    within = "workspace_id = current_workspace() AND created_at >= $1"
    await tx.execute("SET LOCAL plan_cache_mode = force_custom_plan")  # the best plan depends on the period's length
    found = await tx.fetch(
        f"""SELECT repository_id, agents, outcome, count(*)
            FROM (SELECT * FROM review_nodes WHERE {within} AND outcome IS NOT NULL) node
            JOIN review_space_associations USING (space_id)
            WHERE $2::bigint[] IS NULL OR repository_id = ANY($2) GROUP BY 1, 2, 3""",
        *(since, scope),
    )
    times = await tx.fetch(
        f"""SELECT {DAY},
                   percentile_cont(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY date_part('epoch', ended_at - created_at))
            FROM rounds WHERE {within} AND status = 'concluded' AND {spaces} GROUP BY ROLLUP (1) HAVING count(*) > 0""",
        *(since, scope),
    )
    spent = await tx.fetch(
        f"""SELECT {DAY}, sum(calls), sum(input_tokens)::bigint, sum(output_tokens)::bigint,
                   sum(cache_read_tokens)::bigint, coalesce(sum(cost), 0), sum(unpriced_tokens)::bigint
            FROM agent_run_logs WHERE {within} AND {accounts} GROUP BY 1""",
        *(min(since, month_start()), scope),
    )
    insights = Insights(
        [since.date() + timedelta(day) for day in range(days)],
        Counter(),
        defaultdict(Counter),
        defaultdict(Counter),
        {day: (median, slow) for day, (median, slow) in times},
        defaultdict(lambda: NOTHING, {day: Spend(*totals) for day, *totals in spent}),
    )
    for repository_id, agents, outcome, count in found:
        for tally in (
            insights.outcomes,
            insights.by_repository[repository_id],
            *(insights.by_agent[a] for a in agents),
        ):
            tally[outcome] += count
    return insights
