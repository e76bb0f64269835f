"""Builds OnePiece's tables for all stale days in one plan."""

from collections.abc import Iterator, Set
from typing import Any

from pyspark.sql import functions as F

from jobs.core.changes import Replace
from jobs.core.frames import from_rows, to_rows
from jobs.core.job import job
from jobs.core.options import RunOptions as RunOptions
from jobs.core.results import Line
from jobs.core.run import Run
from jobs.ingest.times import utc_day
from jobs.training_tables.labels import log_horizon
from jobs.training_tables.onepiece import days
from jobs.training_tables.onepiece.context import preference_anchors, query_contexts, with_history
from jobs.training_tables.onepiece.examples import ranking_rows, retrieval_rows, with_drawn_items
from jobs.training_tables.onepiece.requests import credited_events, requests_of, searched_events, staged
from jobs.training_tables.result import TrainingRows
from schemas.inputs import EVENTS, ITEMS, USERS
from schemas.onepiece import (
    ONEPIECE_DAYS,
    ONEPIECE_TABLES,
    PREFERENCE_ANCHORS,
    TRAIN_ONEPIECE_RANKING,
    TRAIN_ONEPIECE_RETRIEVAL,
)

# A log or the warehouse may lack each of these, at this cost.
LEFT_OUT = {
    "query": "no queries: each order, or else click, is a request with an empty query",
    "request_id": "no request ids: requests are told apart by user, query and time",
    "user_id": "no users: no history",
    "candidate": "no candidates: negatives are sampled",
    "impression": "no impressions: no impression task",
    "click": "no clicks: ranking has no click task",
    "cart": "no carts: no cart task",
    "order": "no orders: no order task",
    ITEMS.name: "no catalog: items are known by their ids alone",
}


class OnePieceTables(TrainingRows):
    rate_of = "days_built"
    days_built: int
    onepiece_retrieval_rows: int | None = None
    onepiece_ranking_rows: int | None = None
    events_of_unknown_items: int = 0
    left_out: list[str]

    def lines(self, is_unchanged: bool) -> Iterator[Line]:
        yield from super().lines(is_unchanged)
        unknown = self.events_of_unknown_items
        kept = f"; {unknown:,} of their events name an item that is not in the catalog, and are kept" if unknown else ""
        yield "OnePiece", f"{0 if is_unchanged else self.days_built:,} days built{kept}"
        yield from (("", cost) for cost in self.left_out)


def tasks_of(supports: Set[str]) -> dict[str, list[str]]:
    """Return each mode's tasks, in the order of the funnel."""
    return {
        "retrieval": [task for task in ("impression", "click") if task == "click" or task in supports],
        "ranking": [task for task in ("click", "cart", "order") if task in supports],
    }


@job(
    name="training-tables",
    scope="onepiece",
    reads=[EVENTS],
    may_read=[ITEMS, USERS],
    writes=ONEPIECE_TABLES,
    settings=["context"],
    cadence="daily",
    parameters=lambda run: {"horizon": log_horizon(run), "day": str(run.at.date())},
)
def onepiece_tables(run: Run) -> OnePieceTables:
    built = {row["day"]: row for row in to_rows(run.read(ONEPIECE_DAYS))}
    counts = days.day_counts(run.read(EVENTS), run.at)
    contents = {day: row["contents"] for day, row in built.items() if row["events"] == counts.get(day)}
    contents |= days.day_contents(days.until(run.read(EVENTS), run.at), sorted(counts.keys() - contents.keys()))
    may_reuse = all(map(run.version, ONEPIECE_TABLES)) and not run.starts_afresh
    plan = days.plan_days(
        counts,
        contents,
        {day: row["fingerprint"] if may_reuse else "" for day, row in built.items()},
        tables={table.name for table in (ITEMS, USERS) if run.version(table)},
        at=run.at,
        settings=run.settings.context,
    )
    if not plan.supports & {"click", "cart", "order", "impression"}:
        return OnePieceTables(days_built=0, left_out=["no event names an item: there are no OnePiece tables"])
    found = _publish(run, plan) if plan.stale else {}
    left_out = [cost for name, cost in LEFT_OUT.items() if name not in plan.supports]
    return OnePieceTables(days_built=len(plan.stale), **found, left_out=left_out)


def _publish(run: Run, plan: days.Plan) -> dict[str, Any]:
    settings, opening_type = run.settings.context, days.opening_type(plan.supports)
    needed = days.context_days(plan.stale, settings) & {row["day"] for row in plan.days}
    events = staged(days.until(run.read(EVENTS), run.at).where(F.col("day").isin(sorted(needed))))
    searched = run.keep(searched_events(events, settings, opening_type))
    credited = run.keep(credited_events(events, searched, settings, opening_type))
    requests = run.keep(requests_of(credited.where(utc_day(F.col("request_time")).isin(plan.stale)), settings))

    asked = requests.select("day", "query").distinct()
    anchors = run.keep(preference_anchors(credited, asked, settings))
    states = from_rows(run.spark, ONEPIECE_DAYS, plan.days)
    users = run.read(USERS).withColumnRenamed("attributes", "user_attributes")
    full = run.keep(
        with_drawn_items(with_history(requests, events, settings), run.read(ITEMS), settings, plan.supports)
        .join(query_contexts(credited, anchors, asked, settings), ["day", "query"])
        .join(users, "user_id", "left")
        .join(F.broadcast(states.select("day", "split")), "day")
        .withColumn("events_version", F.lit(run.input_numbers[EVENTS.name]))
        # Each task then writes few days, and a busy day several files.
        .hint("rebalance", "day")
    )
    stale = {"day": plan.stale}
    _, retrieval, ranking, _ = run.publish(
        Replace(PREFERENCE_ANCHORS, anchors.hint("rebalance", "day"), stale),
        Replace(TRAIN_ONEPIECE_RETRIEVAL, retrieval_rows(full, settings), stale),
        Replace(TRAIN_ONEPIECE_RANKING, ranking_rows(full, settings, plan.supports), stale),
        Replace(ONEPIECE_DAYS, states),
    )
    unknown = events.where(F.col("day").isin(plan.stale)).join(run.read(ITEMS), "item_id", "left_anti").count()
    return {"onepiece_retrieval_rows": retrieval, "onepiece_ranking_rows": ranking, "events_of_unknown_items": unknown}
