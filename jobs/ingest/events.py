"""Reads a log into `events`, where each event counts once however often its file is ingested."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from conf.ingest import EventColumns
from jobs.core.changes import Insert
from jobs.core.run import Run
from jobs.files.fields import Part, mapped_parts
from jobs.ingest import values, verdicts
from jobs.ingest.event_types import UNCLEAR, UNUSED, event_type_named, with_types
from jobs.ingest.inputs import Input, Plan, Target, only_what_was_read
from jobs.ingest.interval import Interval
from jobs.ingest.optional import optional_values
from jobs.ingest.presets import preset_for, read_by_preset
from jobs.ingest.prices import with_amounts
from jobs.ingest.queries import MAX_QUERY_CHARS
from jobs.ingest.reading import Reader, Reading
from jobs.ingest.result import Ingested
from jobs.ingest.times import EARLIEST, utc_day, with_times
from jobs.privacy.erase import DeletedUsers
from schemas.inputs import DELETED_USERS, EVENTS
from sidmill.errors import InputError

USUAL_NAMES = {
    "event_time": "timestamp|event_timestamp|datetime|time|ts|click_time|order_time|invoice_date|date",
    "event_type": "event|event_name|action|type",
    "user_id": "user|customer_id|visitor_id",
    "request_id": "search_id",
    "request_time": "query_time|search_time",
    "query": "search_term|search_query|keyword",
    "item_id": "product_id|sku|stock_code|items.item_id|items.id|items.sku|products.id|item_ids|product_ids",
    "position": "rank",
    "spend": "cost",
    "quantity": "qty|items.quantity",
}
VALUE_COLUMNS = [name for name in EVENTS.column_names if name not in ("event_id", "day")]
# A log may be ingested for an `--at` long before its end, but not this long.
MAX_LEAD = timedelta(days=3_650)
TYPES_SHOWN = 12
MAX_BROADCAST_IDS = 2_000_000
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DATE_OR_COPY = r"(?<!\d)(?:20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:T[\d:-]+|\d+)?|1\d{9}(?:\d{3})?)(?!\d)|\(\d+\)"


def event_parts(mapping: EventColumns, event_type: str | None) -> list[Part]:
    """With a given type, only a column that is mapped, or called `event_type`, can overrule it."""
    usual = {field: names for field, names in USUAL_NAMES.items() if not (event_type and field == "event_type")}
    required = ["event_time"] if event_type else ["event_time", "event_type"]
    hint = " If every row is of one type, give it as in --event-type click."
    parts = mapped_parts(mapping, "ingest.events", required, usual_names=usual)
    parts = [replace(part, hint=hint) if part.field == "event_type" else part for part in parts]
    return [replace(part, spreads=part.field == "item_id") for part in parts]


def cleaned_events(rows: DataFrame, *, source: str, at: datetime) -> DataFrame:
    """Give rows that have their types, amounts and times the values of `events`, and any `reason` to reject them."""

    def own_id(name: str) -> Column:
        return verdicts.in_source(F.col(name), source)

    def is_possible(name: str) -> Column:
        return F.col(f"read_{name}").between(F.lit(EARLIEST), F.lit(at + MAX_LEAD))

    position, quantity = values.decimal(F.col("position")), values.decimal(F.col("quantity"))
    new = {name: own_id(name) for name in ("event_id", "request_id", "item_id", "ad_id")} | {
        "event_time": F.col("read_event_time"),
        "event_type": F.col("read_event_type"),
        "user_id": F.when(~values.is_blank(F.col("user_id")), own_id("user_id")),
        "request_time": F.when(is_possible("request_time"), F.col("read_request_time")),
        "query": values.one_line(F.col("query")),
        "position": F.when(position % 1 == 0, position.try_cast("int")),
        "spend": F.col("amount"),
        "day": utc_day(F.col("read_event_time")),
    }
    kind = new["event_type"]
    reason = verdicts.first_broken(
        {
            verdicts.UNUSED_TYPE: kind == UNUSED,
            "unclear_event_type": kind == UNCLEAR,
            "unknown_event_type": kind.isNull(),
            "missing_event_time": values.is_blank(F.col("event_time")),
            "bad_event_time": new["event_time"].isNull(),
            "impossible_event_time": ~is_possible("event_time"),
            "missing_item_id_and_ad_id": new["item_id"].isNull() & new["ad_id"].isNull(),
            **values.id_faults("item_id"),
            **values.id_faults("ad_id"),
            "query_too_long": F.length(new["query"]) > MAX_QUERY_CHARS,
            verdicts.NO_ORDER: kind.isin("cart", "order") & (quantity <= 0),
        }
    )
    optional = optional_values(
        {name: new[name] for name in ("request_time", "position", "spend")} | {"quantity": quantity}
    )
    unused = F.when(kind == UNUSED, F.left("event_type", F.lit(40)))
    return with_event_ids(
        rows.withColumns({**new, "reason": reason, "optional": optional, "unused_type": unused}), source
    )


def delivery_of(file: Column) -> Column:
    """Return what the parts of one delivery share: their folder, and their names but for a counter.

    Files with other dates in their names, and copies such as `log (1).csv`, may overlap, and are not such parts.
    """
    name = F.regexp_replace(F.substring_index(file, "/", -1), rf"{_UUID}|tid-\d+", "")
    kept = F.regexp_extract_all(name, F.lit(_DATE_OR_COPY), 0)
    return F.struct(F.regexp_extract(file, "^.*/", 0), F.regexp_replace(name, r"\d+", ""), kept)


def with_event_ids(events: DataFrame, source: str) -> DataFrame:
    """Give an event with no id a hash of its values, and of which repeat of them it is within its delivery."""
    hashed = events.withColumn("values_hash", verdicts.row_hash([F.lit(source).alias("source"), *VALUE_COLUMNS]))
    alike = Window.partitionBy(delivery_of(F.col("file")), "values_hash", "reason", "event_id").orderBy(F.lit(0))
    derived = F.concat_ws("-", F.substring("values_hash", 1, 32), F.row_number().over(alike))
    ids = {
        "has_own_id": F.isnotnull("event_id"),
        "event_id": F.coalesce("event_id", F.when(F.isnull("reason"), derived)),
    }
    return hashed.withColumns(ids).drop("values_hash")


def days_to_compare(events: DataFrame, stored: DataFrame) -> list[date]:
    """Return the days whose stored events could have these events' ids. Only a derived id settles its day."""
    usable, own_id = events.where(F.isnull("reason")), F.when(F.col("has_own_id"), F.col("event_id"))
    days, own_ids, lowest, highest = usable.agg(
        F.collect_set("day"), F.count(own_id), F.min(own_id), F.max(own_id)
    ).collect()[0]
    if not own_ids:
        return days
    # Delta skips each file whose ids lie outside these bounds, which is nearly every one if ids rise with time.
    elsewhere = stored.where(~F.col("day").isin(days) & F.col("event_id").between(lowest, highest))
    ids = usable.where("has_own_id").select("event_id")
    clashing = elsewhere.join(F.broadcast(ids) if own_ids <= MAX_BROADCAST_IDS else ids, "event_id", "left_semi")
    return days + _days_of(clashing)


def _days_of(events: DataFrame) -> list[date]:
    return events.agg(F.collect_set("day")).collect()[0][0]


@dataclass(frozen=True, kw_only=True)
class Events(Input):
    table = EVENTS
    settings_used = ("events", "event_names", "timezone", "date_order", "decimal_mark")
    may_read = (DELETED_USERS,)
    may_be_personal = True
    event_type: str | None
    interval: Interval | None

    @property
    def mode(self) -> list[object]:
        return [self.event_type, str(self.interval or "")]

    def read(self, reader: Reader, last: Ingested | None) -> Reading:
        settings, interval = self.settings, self.interval
        shapes = reader.shapes(event_parts(settings.events, self._given_type()))
        preset = preset_for("events", shapes, settings.preset)
        event_type = self._given_type() or (preset.event_type if preset else None)
        parts = event_parts(settings.events, event_type)
        time_parts = [part for part in parts if part.field == "event_time"]
        if interval and len(time_parts) == 1 and not (preset and "event_time" in preset.columns | preset.rules):
            shapes = [interval.narrowed(shape, *time_parts) for shape in shapes]
        if preset:
            read = read_by_preset(reader, shapes, parts, preset, may_be_empty=interval is not None)
        else:
            read = reader.read(parts, shapes, may_be_empty=interval is not None)
        read = only_what_was_read(read)
        typed = with_types(read.rows, [*([preset.event_names] if preset else []), settings.event_names], event_type)
        priced = with_amounts(typed, settings.decimal_mark, "spend")
        rows = with_times(priced, ["event_time", "request_time"], settings)
        return read.with_rows(interval.of(rows), name=f"{read.name}{interval}") if interval else read.with_rows(rows)

    def judge(self, rows: DataFrame, run: Run) -> DataFrame:
        cleaned = cleaned_events(rows, source=self.source, at=run.at)
        cleaned = DeletedUsers(run.warehouse).without_them(cleaned, EVENTS)
        # A rejected row without an id would otherwise share one task with all the others.
        spread = cleaned.withColumn("key", F.coalesce("event_id", F.concat(F.lit("\0"), "raw_row")))
        stored = run.read(EVENTS)
        if run.version(EVENTS):
            stored = stored.where(F.col("day").isin(days_to_compare(cleaned, stored)))
        known = stored.select(F.col("event_id").alias("key"), verdicts.row_hash(VALUE_COLUMNS).alias("stored"))
        conflicts = F.when(F.col("stored") != verdicts.row_hash(VALUE_COLUMNS), "conflicting_id")
        compared = spread.join(known, "key", "left").withColumn("reason", F.coalesce("reason", conflicts))
        return verdicts.with_verdicts(compared, ["key"], VALUE_COLUMNS)

    def plan(self, judged: DataFrame, target: Target) -> Plan:
        new = judged.where((F.col("verdict") == "kept") & F.isnull("stored"))
        notes = []
        if target.tally.reasons.get(verdicts.UNUSED_TYPE):
            counts = judged.groupBy("unused_type").count().dropna().orderBy(F.desc("count"), "unused_type")
            types = ", ".join(f"{name} {count:,}" for name, count in counts.limit(TYPES_SHOWN).collect())
            notes.append(
                f"passed over, as sidmill has no use for them: {types}. ingest.event_names gives them a meaning."
            )
            # A quiet hour of a known log may have nothing of use. A whole first file is a wrong mapping.
            if not (target.tally.rows_kept or target.run.last or self.interval):
                raise InputError(f"No event in {self.path} has a known type. They were all {notes[0]}")
        # `judge` has found these ids on no other day, under the table's lock.
        own_days = {"day": _days_of(new)} if target.exists else {}
        return Plan(Insert(EVENTS, new.repartitionByRange("day", "event_id"), own_days), notes=notes)

    def _given_type(self) -> str | None:
        return self.event_type and event_type_named(self.event_type, self.settings.event_names)
