"""The `audit` command: the diagnostics, for SIDs that any tool made."""

from contextlib import ExitStack
from os import PathLike

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.diagnostics.metrics import Metrics, measure
from jobs.files.fields import Part
from jobs.files.index_json import read_index
from jobs.files.reader import read_rows
from sidmill.errors import InputError

ITEM_ID = Part("item_id", ["item_id"], required=True)
CODES = Part("codes", ["codes", "sid", "semantic_id"], required=True)
CLUSTER = Part("cluster_id", ["cluster_id", "cluster", "product_id", "group_id", "entity_id", "label"], required=True)


def audit(
    spark: SparkSession,
    path: str | PathLike[str],
    clusters: str | PathLike[str] | None = None,
    encoding: str | None = None,
) -> Metrics:
    """Without `clusters`, the metrics that need them are None. An item that they lack is a product of its own."""
    with ExitStack() as open_files:
        is_index = str(path).lower().removesuffix(".gz").endswith(".json")
        spelled = open_files.enter_context(
            read_index(spark, str(path)) if is_index else read_rows(spark, str(path), [ITEM_ID, CODES], encoding)
        )
        coded = spelled.withColumn("parsed", parse_codes(F.col("codes")))
        _refuse_rows(coded, F.isnull("parsed"), path, "has codes that are not whole numbers or tokens such as <a_12>")
        coded = _one_row_per_item(coded.withColumn("codes", F.col("parsed")), "codes", path)
        if clusters is None:
            return measure(coded.withColumn("cluster_id", F.lit(None).cast("string"))) | {"cross_product_share": None}

        given = open_files.enter_context(read_rows(spark, str(clusters), [ITEM_ID, CLUSTER], encoding))
        assigned = _one_row_per_item(given, "cluster_id", clusters).where(F.col("cluster_id") != "")
        if coded.join(assigned, "item_id", "left_semi").isEmpty():
            raise InputError(f"No item_id of {clusters} is in {path}. They must use the same ids.")
        return measure(coded.join(assigned, "item_id", "left"))


def parse_codes(text: Column) -> Column:
    """Read `<a_1><b_2>`, `[1, 2]`, `1 2` or `1-2`, without sidmill's collision tokens. Other text gives null."""
    tokens = F.regexp_extract_all(F.regexp_replace(text, r"<[yz]\W?_?\d+>", ""), F.lit(r"(\d{1,9})>"))
    is_spelled = text.rlike(r"""^(?:[\[\]\s,"']|<[^<>]*?(?<!\d)\d{1,9}>)++$""")
    is_numbers = text.rlike(r"""^[\[(\s"']*+\d{1,9}(?:(?:[\s,;|"']++|[-_])\d{1,9})*+[\])\s"']*$""")
    codes = F.when(is_spelled, tokens).when(is_numbers, F.regexp_extract_all(text, F.lit(r"(\d+)"))).cast("array<int>")
    return F.when(F.size(codes) > 0, codes)


def _one_row_per_item(rows: DataFrame, column: str, path: object) -> DataFrame:
    _refuse_rows(rows, F.isnotnull("problem") | (F.coalesce("item_id", F.lit("")) == ""), path, "has a broken row")
    distinct = rows.select("item_id", column).distinct()
    repeated = distinct.groupBy("item_id").count().withColumn("raw_row", F.col("item_id"))
    _refuse_rows(repeated, F.col("count") > 1, path, f"gives an item two different {column}")
    return distinct


def _refuse_rows(rows: DataFrame, is_bad: Column, path: object, fault: str) -> None:
    if example := rows.where(is_bad).agg(F.min("raw_row")).collect()[0][0]:
        raise InputError(f"{path} {fault}: {example[:200]}")
