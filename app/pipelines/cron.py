"""When a schedule fires. Expressions mean what they mean in a crontab."""

import re
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any
from zoneinfo import available_timezones

ALIASES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


def next_time(cron: str, timezone: str, after: datetime) -> datetime | None:
    """Raises ValueError, with the cause, if the expression or the time zone cannot be used."""
    moment: datetime | None = _trigger(cron, timezone).get_next_fire_time(None, after + timedelta(microseconds=1))
    return moment


def last_time(cron: str, timezone: str, after: datetime, until: datetime) -> datetime | None:
    last = None
    while (moment := next_time(cron, timezone, after)) and after < moment <= until:
        last = after = moment.astimezone(until.tzinfo)
    return last


@lru_cache(maxsize=1024)
def _trigger(cron: str, timezone: str) -> Any:
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    if not (zone := _zones().get(timezone.lower() or "utc")):
        raise ValueError(f"there is no time zone {timezone}; name one such as UTC or Europe/Berlin")
    if len(fields := ALIASES.get(cron.lower(), cron.lower()).split()) != 5:
        raise ValueError("give five fields: minute, hour, day, month and weekday, as in 0 6 * * mon-fri")
    minute, hour, day, month, weekday = fields
    days = [{"day": day}, {"day_of_week": _weekdays(weekday)}]
    if not (day.startswith("*") or weekday.startswith("*")):  # with both given, a crontab takes either
        return OrTrigger([CronTrigger(minute=minute, hour=hour, month=month, timezone=zone, **each) for each in days])
    return CronTrigger(minute=minute, hour=hour, month=month, timezone=zone, **days[0], **days[1])


def _weekdays(field: str) -> str:
    """By name, since APScheduler 3 counts from Monday where a crontab counts from Sunday."""
    for number, name in enumerate(WEEKDAYS):
        field = field.replace(name, str(number))
    days: set[int] = set()
    for part in field.replace("*", "0-6").split(","):
        if not (found := re.fullmatch(r"([0-7])(?:-([0-7]))?(?:/([1-7]))?", part)):
            raise ValueError("a weekday is 0 to 7 or sun to sat, as in 1-5 or sat,sun")
        first, last = int(found[1]), int(found[2] or (7 if found[3] else found[1]))
        days.update(day % 7 for day in range(first, last + 1 + 7 * (last < first), int(found[3] or 1)))
    return ",".join(WEEKDAYS[day] for day in days)


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
