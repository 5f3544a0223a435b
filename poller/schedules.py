"""Lists the recurring work."""

from functools import partial

from app.github.services import Services
from app.review import retention
from app.review.round import schedules as templates
from app.review.views import insights, month_budget
from app.store.queue.worker import Worker
from poller.scheduler import Schedule, Scheduler
from poller.sweeps import Poller


def scheduler(services: Services, worker: Worker) -> Scheduler:
    worker.handle(templates.ScheduleFired, partial(templates.fire, services.db))
    schedules: list[Schedule] = [
        Poller(services, worker).schedule,
        Schedule("templates", 60, lambda tick: templates.tick(services.db, tick.at)),
        Schedule("spend", 3600, lambda _: insights.add_up(services.db)),
        Schedule("budget", 300, lambda _: month_budget.warn(services.db)),
        Schedule("retention", retention.EVERY_SECONDS, lambda tick: retention.tidy(services.store, tick.at)),
    ]
    return Scheduler(services.db, worker, schedules)
