"""When a schedule fires: by a cron line in a time zone, or once."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from math import floor
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from retinue.core.errors import InvalidInput
from retinue.definitions.suggestions import nearest


class Timing(Struct, frozen=True, omit_defaults=True):
    """Times are seconds since the Unix epoch."""

    cron: str | None = None
    timezone: str = "UTC"
    at: float | None = None

    def first(self, now: float) -> float | None:
        """A one-off whose time has passed has missed it, and so is due."""
        return self.at if self.cron is None else self.after(now)

    def after(self, now: float) -> float | None:
        # In the hour that autumn repeats, the first of these can lie in the past.
        return next((at for at in self._instants(now, reverse=False) if at > now), None)

    def latest(self, due: float, now: float) -> float:
        """The last instant up to `now`, given one that has come."""
        past = (at for at in self._instants(now + 1, reverse=True) if at <= now)
        return max(due, next(past, due))

    def _instants(self, start: float, *, reverse: bool) -> Iterator[float]:
        from cronsim import CronSim

        if self.cron is not None:
            local = datetime.fromtimestamp(floor(start), ZoneInfo(self.timezone))
            yield from (each.timestamp() for each in CronSim(self.cron, local, reverse))


def accept_timing(cron: str | None, timezone: str | None, at: datetime | None) -> Timing:
    if (cron is None) == (at is None):
        raise InvalidInput("Give a schedule either `cron` or `at`.")
    zone = "UTC" if timezone is None else _zone(timezone)
    if cron is not None:
        return Timing(_cron(cron), zone)
    if not isinstance(at, datetime):
        raise InvalidInput(f"`at` must be a datetime, not {at!r:.80}.")
    if at.utcoffset() is None:
        if timezone is None:
            raise InvalidInput(f"{at} could be anywhere. Give it an offset, or give `timezone`.")
        at = at.replace(tzinfo=ZoneInfo(zone))
    return Timing(None, zone, at.timestamp())


def _cron(line: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        if not isinstance(line, str) or len(line) > 1000:
            raise CronSimError("It must be text of at most 1,000 characters")
        if next(CronSim(line, datetime(2000, 1, 1)), None) is None:
            raise CronSimError("It never fires")
    except (CronSimError, ValueError) as error:
        raise InvalidInput(
            f"{line!r:.80} is not a cron line. {error}. Give minute, hour, day, month and weekday, "
            'as in "0 3 * * MON-FRI".'
        ) from None
    return " ".join(line.split())


def _zone(name: str) -> str:
    """By the list, since a look-up by path ignores letter case on some file systems only."""
    known = _zones()
    if isinstance(name, str) and (zone := known.get(name.casefold())):
        return zone
    hint = nearest(name, known.values()) or "Europe/Oslo"
    raise InvalidInput(f"{name!r:.80} is not a time zone. Give an IANA name, such as {hint}.")


@cache
def _zones() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones() - {"localtime"}}
