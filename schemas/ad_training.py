"""The tables from which the ad labeller and the GDR model learn."""

from schemas.table import Check, Column, Table

_BUILT_FROM = [
    Column("ads_version", "bigint", "The Delta version of `ads` that was read.", required=True),
    Column("ad_labels_version", "bigint", "The same for `ad_labels`.", required=True),
]
_QUERY = [
    Column("query", "string", "The query, in its normal form."),
    Column("prompt", "string", "The model's input.", required=True),
]
_FROM_CLICKS = [
    Column("split", "string", "The query's split, as in `train_query2code`.", required=True),
    *_BUILT_FROM,
    Column("events_version", "bigint", "The same for `events`.", required=True),
]

TRAIN_AD_SFT = Table(
    name="train_ad_sft",
    description="One example for each key of each ad text that has labels: from the text to the key.",
    made_by="sidmill run --ads FILE",
    columns=[
        Column("content_hash", "string", "As in `ad_labels`."),
        Column("prompt", "string", "The ad's text in a short prompt.", required=True),
        Column("completion", "string", "`intent | abstract` and a line break."),
        Column("weight", "double", "The key's share of the scores of the text's keys.", required=True),
        Column("split", "string", "The split, by a hash of the title.", required=True),
        *_BUILT_FROM,
    ],
    key=["content_hash", "completion"],
    may_be_empty=True,
)

TRAIN_GDR = Table(
    name="train_gdr",
    description="One row for each query with an ad click. Its arrays run in step, by falling spend.",
    made_by="sidmill run --ads FILE --events FILE",
    columns=[
        *_QUERY,
        Column("keys", "array<string>", "The keys of the ads shown or clicked, each as a completion.", required=True),
        Column("labels", "array<int>", "1 if an ad of the key was clicked, else 0.", required=True),
        Column("generation_mask", "array<int>", "1 where the generation loss applies: on clicked keys.", required=True),
        Column("clicks", "array<bigint>", "The clicks, summed over the key's ads.", required=True),
        Column("spend", "array<double>", "The spend, summed over the key's ads.", required=True),
        *_FROM_CLICKS,
    ],
    key=["query"],
    checks=[
        Check("has_a_clicked_key", "array_contains(labels, 1)"),
        Check("keys_are_distinct", "size(array_distinct(keys)) = size(labels)"),
    ],
    may_be_empty=True,
)

TRAIN_DPO = Table(
    name="train_dpo",
    description="One row for each preference between two keys of a query.",
    made_by="sidmill run --ads FILE --events FILE",
    columns=[
        *_QUERY,
        Column("chosen", "string", "A clicked key."),
        Column("rejected", "string", "A key with less spend, or with as much and no click."),
        *_FROM_CLICKS,
    ],
    key=["query", "chosen", "rejected"],
    checks=[Check("sides_differ", "chosen <> rejected")],
    may_be_empty=True,
)

AD_TRAINING_TABLES = (TRAIN_AD_SFT, TRAIN_DPO, TRAIN_GDR)
