"""Insights, as charts."""

from app.review.storage import budgets
from app.review.views import insights
from app.review.workspace import settings
from app.web.routes import WORKSPACE_PATH, Access, Page
from app.web.visit import View, Visit

PERIODS = (7, 30, 90)


async def show(visit: Visit) -> View:
    days = days if (days := visit.number("days", 30)) in PERIODS else 30
    whole = visit.grant.owner and not visit.text("repository")
    async with visit.tx() as tx:
        found = await insights.of(tx, None if whole else visit.scope, days)
        limits = await settings.in_force(tx, 0, {})
    spent = [found.spend[day] for day in found.days]
    return View(
        "insights.html",
        periods=PERIODS,
        whole=whole,
        found=found,
        spent=spent,
        by_agent=sorted(found.by_agent.items(), key=lambda entry: -entry[1]["all"]),
        by_repository=sorted(found.by_repository.items(), key=lambda entry: -entry[1]["all"]),
        dollars=[budgets.dollars(spend, limits) for spend in spent],
        cached=[spend.cache_read_tokens / (spend.input_tokens or 1) for spend in spent],
        waits=[found.seconds.get(day, (0, 0))[0] for day in found.days],
        month=sum(budgets.dollars(spend, limits) for spend in found.month),
        limits=limits,
    )


PAGES = [Page(f"{WORKSPACE_PATH}/insights", show, Access.MEMBER)]
