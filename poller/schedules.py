"""All that recurs."""

from app.github.services import Services
from app.store.queue import Worker
from poller.scheduler import Schedule, Scheduler
from poller.sweeps import Poller


def scheduler(services: Services, worker: Worker) -> Scheduler:
    """One line for each, such as `Schedule("tidy", 3600, lambda tick: tidy(services, tick.at))`."""
    schedules: list[Schedule] = [
        Poller(services, worker).schedule,
    ]
    return Scheduler(services.db, worker, schedules)
