"""The tables from which OnePiece learns. Each is partitioned by the day of the request."""

from schemas.table import Check, Column, Personal, Table

_MADE_BY = "sidmill run --events FILE"
_DAY = Column("day", "date", "The day, in UTC.")
_IDS = "array<string>"

_REQUEST = [
    _DAY,
    Column("request_id", "string", "The log's id, or a hash of the user, the query and the time."),
    Column("request_time", "timestamp", "The context is as of just before it."),
    Column("user_id", "string", "The user, or null for an unknown visitor."),
    Column("user_attributes", "map<string,string>", "The user's attributes, as they were when the day was built."),
    Column("query", "string", "The query in its normal form, or empty if the log has none.", required=True),
    Column(
        "query_popularity", "bigint", "Requests with that query on the earlier days of the lookback.", required=True
    ),
    Column("history_ids", _IDS, "The user's clicks, carts and orders, oldest first.", required=True),
    Column("history_types", _IDS, "Their event types.", required=True),
    Column("history_ages", "array<bigint>", "Their times, in microseconds before the request.", required=True),
    Column("impression_anchors", _IDS, "The query's `preference_anchors` of that kind, by rank.", required=True),
    Column("click_anchors", _IDS, "The same for clicks.", required=True),
    Column("order_anchors", _IDS, "The same for orders.", required=True),
]
_BUILT = [
    Column(
        "split",
        "string",
        "The day's split: `train`, `validation`, `test`, or `pending` until it is final.",
        required=True,
    ),
    Column("events_version", "bigint", "The Delta version of `events` that was read.", required=True),
]
_NO_FUTURE = Check("history_is_before_the_request", "array_min(history_ages) > 0")
_PERSONAL = Personal(
    {
        "user_id": "NULL",
        "user_attributes": "NULL",
        **dict.fromkeys(["history_ids", "history_types", "history_ages"], "array()"),
    },
    rekeyed=["request_id"],
    attributes="user_attributes",
)

PREFERENCE_ANCHORS = Table(
    name="preference_anchors",
    description="For each query that was asked on a day, its top items on the earlier days of the lookback.",
    made_by=_MADE_BY,
    columns=[
        _DAY,
        Column("query", "string", "The query, in its normal form."),
        Column("kind", "string", "`impression`, `click` or `order`."),
        Column("rank", "int", "The rank, from 1. Ties go to the lower id."),
        Column("item_id", "string", "The item.", required=True),
        Column("events", "bigint", "How many events of that kind it had for the query.", required=True),
    ],
    key=["day", "query", "kind", "rank"],
    partition_by=["day"],
    may_be_empty=True,
)

TRAIN_ONEPIECE_RETRIEVAL = Table(
    name="train_onepiece_retrieval",
    description="One row for each request with a click. A cart or an order implies one.",
    made_by=_MADE_BY,
    columns=[
        *_REQUEST,
        Column("clicked_ids", _IDS, "Positive for impression and for click.", required=True),
        Column("shown_ids", _IDS, "Shown but not clicked: positive for impression alone.", required=True),
        Column(
            "negative_ids", _IDS, "Unshown candidates or catalog items, and items of a clicked category.", required=True
        ),
        *_BUILT,
    ],
    key=["day", "request_id", "request_time"],
    partition_by=["day"],
    checks=[
        _NO_FUTURE,
        Check("has_a_click", "size(clicked_ids) > 0"),
        Check("no_negative_was_shown", "NOT arrays_overlap(negative_ids, concat(clicked_ids, shown_ids))"),
    ],
    may_be_empty=True,
    personal=_PERSONAL,
)

TRAIN_ONEPIECE_RANKING = Table(
    name="train_onepiece_ranking",
    description="One row for each group of a request's items.",
    made_by=_MADE_BY,
    columns=[
        *_REQUEST,
        Column("group", "int", "The group's number, from 0."),
        Column("item_ids", _IDS, "The items, in seeded random order.", required=True),
        Column("impression_labels", "array<int>", "1 where the item was shown, or got further.", required=True),
        Column("click_labels", "array<int>", "1 where it was clicked, or got further.", required=True),
        Column("cart_labels", "array<int>", "1 where it was put in the cart or ordered.", required=True),
        Column("order_labels", "array<int>", "1 where it was ordered.", required=True),
        *_BUILT,
    ],
    key=["day", "request_id", "request_time", "group"],
    partition_by=["day"],
    checks=[_NO_FUTURE, Check("each_item_has_labels", "size(item_ids) = size(order_labels) AND size(item_ids) > 0")],
    may_be_empty=True,
    personal=_PERSONAL,
)

ONEPIECE_DAYS = Table(
    name="onepiece_days",
    description="One row for each day that was built, with what it was built from.",
    made_by=_MADE_BY,
    columns=[
        _DAY,
        Column("events", "bigint", "The day's rows in `events`.", required=True),
        Column("contents", _IDS, "What its item events have, such as `click` or `user_id`.", required=True),
        Column("split", "string", "The split of its rows.", required=True),
        Column(
            "fingerprint",
            "string",
            "A hash of the settings and of the days around it. A new one makes it stale.",
            required=True,
        ),
    ],
    key=["day"],
    may_be_empty=True,
)

ONEPIECE_TABLES = (PREFERENCE_ANCHORS, TRAIN_ONEPIECE_RETRIEVAL, TRAIN_ONEPIECE_RANKING, ONEPIECE_DAYS)
