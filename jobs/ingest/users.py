"""Reads a file of users into `users`."""

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conf.ingest import UserColumns
from jobs.files.fields import Part, mapped_parts
from jobs.ingest import values, verdicts
from jobs.ingest.inputs import Input
from jobs.ingest.reading import Reader, Reading
from jobs.ingest.result import Ingested
from schemas.inputs import USERS
from udfs.columns import over_batches
from udfs.ingest import ATTRIBUTES_DDL, read_attributes


def user_parts(mapping: UserColumns) -> list[Part]:
    """With no `attributes` column and no mapping for it, every other column is an attribute."""
    usual = {"user_id": "user|customer_id|visitor_id|id"}
    parts = mapped_parts(mapping, "ingest.users", ["user_id"], usual_names=usual, as_pairs=["attributes"])
    return [replace(part, or_the_rest=part.field == "attributes" and not mapping.attributes) for part in parts]


def cleaned_users(rows: DataFrame, *, source: str) -> DataFrame:
    user_id, deleted = verdicts.in_source(values.whole_id(F.col("user_id")), source), F.col("deleted")
    attributes = over_batches(read_attributes, ATTRIBUTES_DDL)("attributes")
    reason = verdicts.first_broken(
        {
            "missing_user_id": user_id.isNull(),
            "bad_attributes": attributes.isNull(),
            "bad_deleted": ~values.is_blank(deleted) & values.flag(deleted).isNull(),
        }
    )
    is_deleted = F.coalesce(values.flag(deleted), F.lit(False))
    return rows.withColumns({"user_id": user_id, "attributes": attributes, "is_deleted": is_deleted, "reason": reason})


class Users(Input):
    table = USERS
    settings_used = ("users",)

    def read(self, reader: Reader, last: Ingested | None) -> Reading:
        return reader.read(user_parts(self.settings.users))

    def judge(self, rows: DataFrame, stored: DataFrame) -> DataFrame:
        return verdicts.judged_additions(USERS, cleaned_users(rows, source=self.source))
