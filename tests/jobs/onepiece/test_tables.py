import json
import random
from collections import Counter, defaultdict
from datetime import timedelta

import pytest

from conf.onepiece import ContextSettings
from jobs.cli import main
from jobs.core.frames import from_rows, to_rows
from jobs.training_sets import EXPORTS
from jobs.training_tables import training_tables
from jobs.training_tables.onepiece.days import plan_days
from jobs.training_tables.onepiece.requests import credited_events, requests_of, searched_events, staged
from schemas.inputs import EVENT_TYPES, EVENTS, ITEMS
from schemas.onepiece import PREFERENCE_ANCHORS, TRAIN_ONEPIECE_RANKING, TRAIN_ONEPIECE_RETRIEVAL
from tests.support import day, hour, item, put, stored

SMALL = [f"context.{name}" for name in ("lookback_days=2", "history_length=3", "anchors=2", "group_size=3")]
DAY, LOOKBACK = timedelta(1), timedelta(2)
FEATURES = [
    "query_popularity",
    "history_ids",
    "history_types",
    "history_ages",
    "impression_anchors",
    "click_anchors",
    "order_anchors",
]


def event(number, time, kind, item_id, **values):
    blank = dict.fromkeys(["user_id", "request_id", "request_time", "query"])
    return (
        blank
        | {"event_id": str(number), "event_time": time, "day": time.date(), "event_type": kind, "item_id": item_id}
        | values
    )


def random_log(seed, days):
    """Times fall on whole hours, so that many events tie. Carts and orders often name no request."""
    rng, rows = random.Random(seed), []
    for number in range(12 * days):
        asked = rng.randrange(24 * days)
        own = {
            "user_id": rng.choice(["u1", "u2", "u3", None]),
            "request_id": f"r{number}",
            "query": rng.choice(["tv", "TV", "pan"]),
        }
        for at, item_id in enumerate(rng.sample("abcdefgh", 5)):
            rows.append((hour(asked), "impression" if at < 4 else "candidate", item_id, own))
            for kind in ("click", "cart", "order"):
                if at < 4 and rng.random() < 0.2:
                    is_loose = kind != "click" and rng.random() < 0.7
                    later = rng.choice([0, 1, 5, 24, 25] if is_loose else [0, 1, 5, 24])
                    rows.append(
                        (
                            hour(asked + later),
                            kind,
                            item_id,
                            own | ({"request_id": None, "query": None} if is_loose else {}),
                        )
                    )
    return [event(number, *row, **own) for number, (*row, own) in enumerate(rows)]


def plain_credits(log):
    """Each event with the first event of the request that it is credited to."""
    opening = {}
    for e in sorted(log, key=lambda e: e["event_time"]):
        if e["request_id"]:
            opening.setdefault(e["request_id"], e)
    for e in log:
        if e["request_id"]:
            yield e, opening[e["request_id"]]
            continue
        touches = [
            t
            for t in log
            if t["request_id"]
            and e["user_id"]
            and (t["user_id"], t["item_id"]) == (e["user_id"], e["item_id"])
            and t["event_time"] <= e["event_time"]
        ]
        for kinds in (EVENT_TYPES[2:], EVENT_TYPES[1:]):
            last = max(
                (
                    (t["event_time"], opening[t["request_id"]]["event_time"], t["request_id"])
                    for t in touches
                    if t["event_type"] in kinds
                ),
                default=None,
            )
            if last and e["event_time"] - last[1] <= DAY:
                yield e, opening[last[2]]
                break


def plain_features(past, user_id, query, time):
    """From a log that holds nothing from `time` onwards."""
    acts = sorted(
        (e["event_time"], EVENT_TYPES.index(e["event_type"]), e["item_id"])
        for e in past
        if user_id
        and e["user_id"] == user_id
        and e["event_type"] in EVENT_TYPES[2:]
        and time - e["event_time"] <= LOOKBACK
    )[-3:]
    earlier = [
        (e, r)
        for e, r in plain_credits(past)
        if r["query"].lower() == query and DAY <= time.date() - e["day"] <= LOOKBACK
    ]
    counts = {
        kind: Counter(e["item_id"] for e, _ in earlier if e["event_type"] == kind)
        for kind in ("impression", "click", "order")
    }
    return {
        "query_popularity": len({r["request_id"] for e, r in earlier if e["day"] == r["day"]}),
        "history_ids": [act[2] for act in acts],
        "history_types": [EVENT_TYPES[act[1]] for act in acts],
        "history_ages": [(time - act[0]) // timedelta(microseconds=1) for act in acts],
    } | {f"{kind}_anchors": sorted(own, key=lambda i: (-own[i], i))[:2] for kind, own in counts.items()}


def assert_equal_to_the_plain_solution(spark, options, log):
    stages = defaultdict(dict)
    for e, request in plain_credits(log):
        own = stages[request["request_id"]]
        own[e["item_id"]] = max(own.get(e["item_id"], 0), EVENT_TYPES.index(e["event_type"]))
    retrieval, ranking = (stored(spark, options, table) for table in (TRAIN_ONEPIECE_RETRIEVAL, TRAIN_ONEPIECE_RANKING))

    for row in retrieval + ranking:
        past = [e for e in log if e["event_time"] < row["request_time"]]
        assert {name: row[name] for name in FEATURES} == plain_features(
            past, row["user_id"], row["query"], row["request_time"]
        )
    assert {row["request_id"] for row in retrieval} == {
        request for request, own in stages.items() if max(own.values()) >= 2
    }
    for row in retrieval:
        own = stages[row["request_id"]]
        assert (set(row["clicked_ids"]), set(row["shown_ids"])) == (
            {i for i in own if own[i] >= 2},
            {i for i in own if own[i] == 1},
        )
        assert set(row["negative_ids"]) & set(own) == {i for i in own if own[i] == 0}
    found = defaultdict(dict)
    for row in ranking:
        assert len(row["item_ids"]) == (3, 2)[row["group"]]
        labels = zip(*(row[f"{kind}_labels"] for kind in EVENT_TYPES[1:]), strict=True)
        found[row["request_id"]] |= dict(zip(row["item_ids"], map(sum, labels), strict=True))
    assert found == stages
    assert {
        (row["day"], row["query"], row["rank"], row["item_id"])
        for row in stored(spark, options, PREFERENCE_ANCHORS)
        if row["kind"] == "order"
    } == {(row["day"], row["query"], *pair) for row in ranking for pair in enumerate(row["order_anchors"], 1)}
    return ranking


def test_the_tables_equal_a_plain_solution_that_cannot_see_the_future(spark, options, tmp_path, capsys):
    log = random_log(0, days=12)
    put(
        spark,
        options(),
        ITEMS,
        [item(name, f"Thing {name}", category="c", available=name != "a") for name in "abcdefgxyz"],
    )
    late = [e for e in log if e["day"] == day(11).date() and e["event_type"] == "click"]
    put(spark, options(), EVENTS, early := [e for e in log if e not in late])
    counts = training_tables(spark, options(12, *SMALL)).counts
    known = [e for e in early if e["event_time"] <= day(12)]
    assert counts["events_of_unknown_items"] == sum(e["item_id"] == "h" for e in known) and not counts["left_out"]
    assert {
        (row["day"].day, row["split"])
        for row in stored(spark, options(), TRAIN_ONEPIECE_RANKING)
        if row["day"].day in (9, 10, 11)
    } == {(9, "train"), (10, "test"), (11, "pending")}

    put(spark, options(), EVENTS, log)
    training_tables(spark, options(20, *SMALL))
    rows = assert_equal_to_the_plain_solution(spark, options(), log)
    assert {row["day"].day for row in rows if row["events_version"] == 1} == {10, 11, 12}
    assert any(row["order_anchors"] and len(row["history_ids"]) == 3 for row in rows)

    def sidmill(command):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(command.format(here=tmp_path).split())
        assert stopped.value.code == 0
        return capsys.readouterr().out

    EXPORTS["onepiece"](spark, options(20), tmp_path / "data")
    for mode, metric in (("retrieval", "recall@500"), ("ranking", "order_gauc")):
        sidmill(f"train onepiece --data {{here}}/data --out {{here}}/{mode} --mode {mode} --steps 5")
        assert (
            0
            < json.loads(sidmill(f"evaluate --model {{here}}/{mode} --data {{here}}/data --json"))["model"][metric]
            <= 1
        )
    hits = json.loads(sidmill("search tv --model {here}/retrieval --ranker {here}/ranking --user u1 --top 20 --json"))
    assert sorted(hit["item_id"] for hit in hits) == list("bcdefgxyz")
    assert [hit["score"] for hit in hits] == pytest.approx(
        sorted((h["chances"]["click"] * h["chances"]["order"] for h in hits), reverse=True)
    )


def requests(spark, events, opening_type=None):
    settings, log = (
        ContextSettings(),
        staged(from_rows(spark, EVENTS, [event(n, *e[:3], **e[3]) for n, e in enumerate(events)])),
    )
    credited = credited_events(log, searched_events(log, settings, opening_type), settings, opening_type)
    found = to_rows(requests_of(credited, settings))
    return sorted(
        (row["request_time"], row["query"], sorted((i["item_id"], i["stage"]) for i in row["items"])) for row in found
    )


def test_a_log_without_request_ids_is_cut_by_user_query_and_time(spark):
    tv = {"user_id": "u", "query": "tv"}
    assert requests(
        spark,
        [
            (hour(1), "impression", "a", tv),
            (hour(1, 20), "click", "b", tv),
            (hour(2), "impression", "b", tv),
            (hour(3), "order", "b", {"user_id": "u"}),
            (hour(4), "click", "c", {"user_id": "u"}),
            (hour(6), "click", "d", tv | {"request_time": hour(5)}),
            (hour(7), "order", "e", {"query": "pan"}),
        ],
    ) == [
        (hour(1), "tv", [("a", 1), ("b", 4)]),
        (hour(2), "tv", [("b", 1)]),
        (hour(5), "tv", [("d", 2)]),
        (hour(7), "pan", [("e", 4)]),
    ]


def test_without_queries_each_order_is_a_request(spark):
    orders = [
        (time, "order", item_id, {"user_id": "u"})
        for time, item_id in ((hour(1), "a"), (hour(1), "b"), (hour(1, 1), "a"))
    ]
    assert requests(spark, orders, "order") == [(hour(1), "", [("a", 4), ("b", 4)]), (hour(1, 1), "", [("a", 4)])]


def test_a_late_event_makes_stale_the_window_before_it_and_the_lookback_after_it():
    counts = {day(n).date(): 5 for n in range(1, 31)}

    def plan(counts, built):
        contents = dict.fromkeys(counts, ("click", "query", "search click"))
        return plan_days(counts, contents, built, tables=set(), at=day(99), settings=ContextSettings(lookback_days=7))

    built = {row["day"]: row["fingerprint"] for row in plan(counts, {}).days}
    assert plan(counts, built).stale == []
    assert [stale.day for stale in plan(counts | {day(10).date(): 6}, built).stale] == list(range(9, 21))
    assert [stale.day for stale in plan(counts | {day(31).date(): 1}, built).stale] == [30, 31]
