"""What the user knows: their own clusters and their labelled pairs, from files and from earlier runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from jobs.core.changes import Change, Replace
from jobs.core.frames import from_rows, to_rows
from jobs.core.progress import log
from jobs.core.run import Run
from jobs.files.fields import named_parts
from jobs.ingest.values import yes_or_no
from schemas.clusters import CLUSTER_LABELS, GIVEN_CLUSTERS
from schemas.inputs import ITEMS
from sidmill.errors import InputError
from sidmill.matching.labels import Label, LabelGraph

GIVEN_PARTS = named_parts(["item_id", "cluster_id"])
LABEL_PARTS = named_parts(["item_id_a", "item_id_b", "same"])
# Labels are checked against each other on the driver. More of them are clusters, and belong in --given.
MAX_LABELS = 500_000
_PROBLEMS_SHOWN = 10
_BY_OFFER = pa.schema({"item_id": pa.string(), "label_group": pa.string(), "apart_from": pa.list_(pa.string())})


@dataclass(frozen=True)
class Knowledge:
    labels: list[Label]
    by_offer: DataFrame | None
    """Each item_id with `given`, `label_group` and `apart_from`. It is None if the user has said nothing."""
    changes: list[Change]
    """What the files add to the warehouse."""


def gather_knowledge(run: Run, given_rows: DataFrame | None, label_rows: DataFrame | None) -> Knowledge:
    """Raise InputError, before anything is written, if the files are malformed or contradict what is known."""
    changes: list[Change] = []
    given = run.read(GIVEN_CLUSTERS) if run.version(GIVEN_CLUSTERS) else None
    if given_rows is not None:
        stored, given = given, _given_clusters(given_rows, run.read(ITEMS))
        if stored is None or not stored.exceptAll(given).union(given.exceptAll(stored)).isEmpty():
            changes.append(Replace(GIVEN_CLUSTERS, given))

    labels = stored_labels(run.read(CLUSTER_LABELS)) if run.version(CLUSTER_LABELS) else []
    if label_rows is not None and (updated := _with_newer(labels, _labels(label_rows, run.read(ITEMS)))) != labels:
        labels = updated
        changes.append(Replace(CLUSTER_LABELS, from_rows(run.spark, CLUSTER_LABELS, map(Label._asdict, labels))))
    if given is None and not labels:
        return Knowledge(labels, None, changes)
    return Knowledge(labels, said_of_offers(labels, run.read(GIVEN_CLUSTERS) if given is None else given), changes)


def stored_labels(table: DataFrame) -> list[Label]:
    return sorted(Label(**row) for row in to_rows(table))


def said_of_offers(labels: list[Label], given: DataFrame) -> DataFrame:
    spark = given.sparkSession
    labelled = pa.table({"item_id": pa.array({item for label in labels for item in label[:2]}, pa.string())})
    also_given = to_rows(given.join(spark.createDataFrame(labelled), "item_id", "left_semi")) if labels else []
    graph = LabelGraph(labels, {row["item_id"]: row["cluster_id"] for row in also_given})
    _refuse("The labels contradict each other. Correct one answer in each line", graph.contradictions())
    apart = graph.apart_from()
    columns = [list(graph.groups), list(graph.groups.values()), [apart.get(item) for item in graph.groups]]
    by_label = spark.createDataFrame(pa.table(columns, schema=_BY_OFFER))
    return given.withColumnRenamed("cluster_id", "given").join(by_label, "item_id", "full")


def _given_clusters(rows: DataFrame, items: DataFrame) -> DataFrame:
    """A row with no cluster_id leaves its offer to the matcher."""
    _refuse_bad_rows(rows, F.when((F.col("item_id") == "") & (F.col("cluster_id") != ""), "it has no item_id"))
    given = rows.where(F.col("cluster_id") != "").select("item_id", "cluster_id").distinct()
    by_item = given.groupBy("item_id").agg(F.min("cluster_id").alias("one"), F.max("cluster_id").alias("other"))
    torn = by_item.where(F.col("one") != F.col("other")).orderBy("item_id").limit(_PROBLEMS_SHOWN + 1)
    problems = (f"{row['item_id']} is in {row['one']} and in {row['other']}" for row in to_rows(torn))
    _refuse("--given puts offers in several clusters. Keep one row for each", problems)
    _check_ids(given.select("item_id"), items, "--given")
    return given


def _labels(rows: DataFrame, items: DataFrame) -> list[Label]:
    """A row with no answer is skipped."""
    a, b, answer = F.col("item_id_a"), F.col("item_id_b"), yes_or_no(F.col("same"))
    is_answered = F.col("same") != ""
    _refuse_bad_rows(
        rows,
        F.when(is_answered & answer.isNull(), F.format_string("same is '%s', not yes or no", "same"))
        .when(is_answered & ((a == "") | (b == "")), "it lacks an item id")
        .when(~answer & (a == b), F.format_string("it calls %s different from itself", a)),
    )
    answered = rows.where(is_answered & (a != b))
    pairs = answered.select(F.least(a, b).alias("item_id_a"), F.greatest(a, b).alias("item_id_b"), answer.alias("same"))
    labels = stored_labels(pairs.distinct().limit(MAX_LABELS + 1))
    if not labels:
        log.warning("Warning: --labels has no answers in its column `same`")
    _check_ids(answered.select(F.explode(F.array(a, b)).alias("item_id")).distinct(), items, "--labels")
    return labels


def _with_newer(stored: list[Label], newer: list[Label]) -> list[Label]:
    """A new answer to a pair corrects the stored one."""
    answered = {label[:2] for label in newer}
    if corrected := [label for label in set(stored) - set(newer) if label[:2] in answered]:
        first = min(corrected)
        log.warning(
            "Warning: --labels reverses %d earlier answers, such as that on %s and %s", len(corrected), *first[:2]
        )
    labels = sorted([*(label for label in stored if label[:2] not in answered), *newer])
    if len(labels) > MAX_LABELS:
        raise InputError(f"There are more than {MAX_LABELS:,} labels. Give whole clusters with --given instead.")
    return labels


def _check_ids(named: DataFrame, items: DataFrame, option: str) -> None:
    unknown_id = F.when(F.col("title").isNull(), F.col("item_id"))
    matched = named.join(items, "item_id", "left")
    total, unknown, example = matched.agg(F.count("*"), F.count(unknown_id), F.min(unknown_id)).collect()[0]
    if total and unknown == total:
        raise InputError(
            f"No id in {option}, such as {example}, is in the catalog. Use the ids that `sidmill export items` shows."
        )
    if unknown:
        log.warning(f"Warning: {unknown:,} of {total:,} ids in {option}, such as {example}, are not in the catalog")


def _refuse_bad_rows(rows: DataFrame, problem: Column) -> None:
    found = rows.select("file", "line", F.coalesce("problem", problem).alias("problem")).where("problem IS NOT NULL")
    problems = (
        f"{row['file']}{'' if row['line'] is None else ', line ' + str(row['line'])}: {row['problem']}"
        for row in to_rows(found.orderBy("file", "line", "problem").limit(_PROBLEMS_SHOWN + 1))
    )
    _refuse("Some rows cannot be used. Correct or remove them", problems)


def _refuse(heading: str, problems: Iterable[str]) -> None:
    if shown := list(islice(problems, _PROBLEMS_SHOWN + 1)):
        shown[_PROBLEMS_SHOWN:] = ["and more"] * (len(shown) > _PROBLEMS_SHOWN)
        raise InputError("\n  ".join([f"{heading}:", *shown]))
