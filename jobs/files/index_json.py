"""index.json, in which other tools exchange SIDs: `{"id": ["<a_1>", "<b_7>", ...], ...}`."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from jobs.core.files import literal_path
from jobs.core.frames import cached
from jobs.files.locate import locate
from jobs.files.writer import write_lines
from sidmill.errors import InputError


def write_index(sids: DataFrame, path: str) -> None:
    """Write rows of `item_sids` as an index, one item on each line. Collision tokens stay, so entries are unique."""

    def respelled(token: Column, at: Column) -> Column:
        is_last = at == F.regexp_count("sid", F.lit("<")) - 1
        level = F.when(at < F.size("codes"), F.char(at + ord("a"))).when(is_last, "z").otherwise("y")
        return F.format_string("<%s_%s>", level, F.regexp_extract(token, r"(\d+)\D*$", 1))

    tokens = F.transform(F.regexp_extract_all("sid", F.lit("<[^>]*>"), 0), respelled)
    entry = F.regexp_extract(F.to_json(F.create_map(F.col("item_id"), tokens)), r"(?s)^.(.*).$", 1)
    comma = F.when(F.col("item_id") < F.col("last"), ",").otherwise("")
    entries = sids.crossJoin(sids.agg(F.max("item_id").alias("last"))).select(
        F.lit(1), "item_id", F.concat(entry, comma)
    )
    braces = sids.sparkSession.sql("VALUES (0, '', '{'), (2, '', '}') AS braces(part, item_id, line)")
    write_lines(braces.union(entries).repartition(1).sortWithinPartitions("part", "item_id").select("line"), path)


@contextmanager
def read_index(spark: SparkSession, path: str) -> Iterator[DataFrame]:
    """Yield the index's entries as `item_id` and `codes`, in the shape that `read_rows` gives."""
    whole = spark.read.text([literal_path(source.path) for source in locate(spark, path)], wholetext=True)
    entries = whole.select(
        F.explode(F.from_json(F.ltrim("value", F.lit("\ufeff")), "map<string, string>")).alias("item_id", "codes")
    )
    rows = entries.withColumns({"problem": F.lit(None), "raw_row": F.concat_ws(": ", "item_id", "codes")})
    with cached(rows):
        if rows.isEmpty():
            raise InputError(f'{path} is not an index such as {{"0": ["<a_1>", "<b_2>"]}}. Name JSON Lines .jsonl.')
        yield rows
