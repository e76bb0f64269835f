"""Which days there are, what the log supports, and which days must be built. The driver holds one row a day."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conf.onepiece import ContextSettings
from jobs.ingest.times import EARLIEST, utc_day
from schemas.inputs import EVENT_TYPES

# Whether an order is credited depends on the click before it, on that click's request, and on whether that was new.
WINDOWS_OF_MARGIN = 3


@dataclass(frozen=True)
class Plan:
    days: Sequence[dict[str, Any]]
    """The rows of `onepiece_days`."""
    stale: Sequence[date]
    supports: Set[str]


def until(events: DataFrame, at: datetime) -> DataFrame:
    """An earlier release stored events with placeholder times, which are left out."""
    is_in_range = F.col("day").between(F.lit(EARLIEST.date()), F.lit(at.date()))
    return events.where(is_in_range & (F.col("event_time") <= F.lit(at)))


def day_counts(events: DataFrame, at: datetime) -> dict[date, int]:
    """Events are only added, so a day's count tells whether it changed. Whole days are counted from files' footers."""
    past, today = (
        events.where((F.col("day") >= F.lit(EARLIEST.date())) & (F.col("day") < F.lit(at.date()))),
        until(events, at).where(F.col("day") == F.lit(at.date())),
    )
    return {row[0]: row[1] for row in past.select("day").union(today.select("day")).groupBy("day").count().collect()}


def day_contents(events: DataFrame, days: Sequence[date]) -> dict[date, list[str]]:
    """List each day's event types, its filled columns, and `search TYPE` for the types that may open a request."""
    is_of_the_day = F.coalesce(utc_day(F.col("request_time")), "day") == F.col("day")
    search = F.when(
        is_of_the_day & F.isnotnull(F.coalesce("query", "request_id")), F.concat(F.lit("search "), "event_type")
    )
    filled = (F.when(F.isnotnull(name), name) for name in ("query", "request_id", "user_id"))
    has = F.explode(F.array("event_type", search, *filled)).alias("has")
    found = events.where(F.col("day").isin(days) & F.isnotnull("item_id")).select("day", has).groupBy("day")
    return {row[0]: sorted(row[1]) for row in found.agg(F.collect_set("has")).collect()}


def opening_type(supports: Set[str]) -> str | None:
    """For a log with no searches, return the type of event that is a request of its own."""
    return (
        None if "query" in supports else next((kind for kind in ("order", "cart", "click") if kind in supports), None)
    )


def days_around(days: Iterable[date], before: int, after: int) -> set[date]:
    return {day + timedelta(offset) for day in days for offset in range(-before, after + 1)}


def context_days(days: Iterable[date], settings: ContextSettings) -> set[date]:
    """Return the days whose events can shape these days' rows."""
    window = settings.attribution_days
    return days_around(days, settings.lookback_days + WINDOWS_OF_MARGIN * window, window)


def plan_days(
    counts: Mapping[date, int],
    contents: Mapping[date, Sequence[str]],
    built: Mapping[date, str],
    *,
    tables: Set[str],
    at: datetime,
    settings: ContextSettings,
) -> Plan:
    """`built` has each day's last fingerprint, and `tables` names the other inputs that exist."""
    supports = {name for day in counts for name in contents.get(day, ())} | set(tables)
    last_final = at.date() - timedelta(settings.attribution_days + 1)
    # A last day that has only the clicks or orders of earlier requests would be an empty test day.
    openers = (f"search {kind}" for kind in EVENT_TYPES[1:])
    opener = next((name for name in openers if name in supports), opening_type(supports))
    searched = sorted(day for day in counts if day <= last_final and opener in contents.get(day, ()))

    def split_of(day: date) -> str:
        newer = sum(other > day for other in searched)
        if day > last_final:
            return "pending"
        if not searched or day <= searched[0] or newer >= settings.test_days + settings.validation_days:
            return "train"
        return "test" if newer < settings.test_days else "validation"

    recipe = settings.model_dump(exclude={"test_days", "validation_days", "export_days"})
    rows: list[dict[str, Any]] = []
    # A request can lie before the day of its first event.
    for day in sorted(days_around(counts, settings.attribution_days, 0) | set(built)):
        around = [[str(other), counts[other]] for other in sorted(context_days([day], settings)) if other in counts]
        state = json.dumps([recipe, sorted(supports), split := split_of(day), around], sort_keys=True)
        row = {"day": day, "events": counts.get(day, 0), "contents": list(contents.get(day, ())), "split": split}
        rows.append(row | {"fingerprint": hashlib.sha256(state.encode()).hexdigest()[:16]})
    return Plan(rows, [row["day"] for row in rows if built.get(row["day"]) != row["fingerprint"]], supports)
