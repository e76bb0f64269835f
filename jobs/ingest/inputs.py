"""Opens each of a user's inputs, and pairs it with the functions that judge and publish its rows."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from conf.ingest import IngestSettings
from jobs.core.frames import cached
from jobs.core.history import last_good_run
from jobs.core.job import Counts
from jobs.core.progress import log
from jobs.core.warehouse import Warehouse
from jobs.files.fields import Part, chosen_columns, mapped_parts
from jobs.files.locate import Format
from jobs.files.reader import rows_of
from jobs.files.shapes import Shape, shapes_of
from jobs.ingest import ads, catalog, columns, events, queries, shopify, users, verdicts
from jobs.ingest.interval import Interval
from jobs.ingest.prices import with_amounts
from jobs.ingest.times import with_times
from schemas.inputs import ADS, EVENTS, ITEMS, QUERY_LABELS, USERS
from schemas.table import Table
from udfs.files.rows import column_key, shown_path

Columns = dict[str, list[str]]


@dataclass(frozen=True)
class Input:
    table: Table
    path: str
    """In full. It names the input in `rejected_rows`."""
    columns: Columns
    """The file's, by the field that they go into."""
    rows: DataFrame
    judge: Callable[[DataFrame, DataFrame], DataFrame]
    """From the rows and the stored table, to the rows with their verdicts."""
    publish: Callable[..., Counts]
    mode: Mapping[str, bool | str | None] = field(default_factory=dict)
    """The options that shape the result."""


class Opener:
    """Its inputs' rows stay cached for as long as `held` is open."""

    def __init__(self, warehouse: Warehouse, settings: IngestSettings, source: str, held: ExitStack) -> None:
        self._spark, self._source, self._held = warehouse.spark, source, held
        self._warehouse, self._settings = warehouse, settings

    def catalog(self, path: str, *, is_snapshot: bool, allow_deletions: bool) -> Input:
        mapping = self._settings.catalog
        parts = columns.catalog_parts(mapping, is_snapshot=is_snapshot)
        shapes = self._shapes(path, parts)
        if all(shopify.is_shopify(shape.columns) for shape in shapes):
            rows, chosen = self._read(path, shapes, shopify.shopify_parts(mapping, is_snapshot=is_snapshot))
            made = {name: [c for part in of for c in chosen.get(part, [])] for name, of in shopify.MADE_FROM.items()}
            chosen = {name: found for name in type(mapping).model_fields if (found := (made | chosen).get(name))}
            rows = self._held.enter_context(cached(shopify.as_items(rows, mapping)))
        else:
            if is_snapshot and not any("attributes" in map(column_key, shape.columns) for shape in shapes):
                parts = columns.with_variant_attributes(parts, mapping)
            read = self._read if mapping.item_id else partial(self._read_with_best_id, is_snapshot=is_snapshot)
            rows, chosen = read(path, shapes, parts)
        mode: dict[str, Any] = {"is_snapshot": is_snapshot, "allow_deletions": allow_deletions}
        judge = partial(catalog.judged_items, source=self._source, is_snapshot=is_snapshot)
        priced = with_amounts(rows, self._settings.decimal_mark)
        return Input(
            ITEMS, self._full(path, shapes), chosen, priced, judge, partial(catalog.publish_catalog, **mode), mode
        )

    def queries(self, path: str) -> Input:
        parts = mapped_parts(
            self._settings.queries, "ingest.queries", ["query", "item_id"], usual_names=queries.USUAL_NAMES
        )
        rows, chosen = self._read(path, shapes := self._shapes(path, parts), parts)
        judge = partial(queries.judged_labels, source=self._source)
        publish = partial(verdicts.publish_additions, QUERY_LABELS)
        return Input(QUERY_LABELS, self._full(path, shapes), chosen, rows, judge, publish)

    def ads(self, path: str, *, allow_deletions: bool) -> Input:
        settings = self._settings
        mode: dict[str, Any] = {"allow_deletions": allow_deletions}
        parts = mapped_parts(
            settings.ads, "ingest.ads", ["ad_id", "title"], usual_names=ads.USUAL_NAMES, as_pairs=["targeting"]
        )
        rows, chosen = self._read(path, shapes := self._shapes(path, parts), parts)
        rows = with_times(with_amounts(rows, settings.decimal_mark, "bid"), ["starts_at", "ends_at"], settings)
        judge = partial(ads.judged_ads, source=self._source)
        return Input(ADS, self._full(path, shapes), chosen, rows, judge, partial(ads.publish_ads, **mode), mode)

    def users(self, path: str) -> Input:
        parts = users.user_parts(self._settings.users)
        rows, chosen = self._read(path, shapes := self._shapes(path, parts), parts)
        judge = partial(users.judged_users, source=self._source)
        return Input(USERS, self._full(path, shapes), chosen, rows, judge, partial(verdicts.publish_additions, USERS))

    def events(self, path: str, event_type: str | None, interval: Interval | None) -> Input:
        settings = self._settings
        parts = events.event_parts(settings.events, event_type)
        shapes = self._shapes(path, parts)
        time_parts = [part for part in parts if part.field == "event_time"]
        if interval and len(time_parts) == 1:
            shapes = [interval.narrowed(shape, *time_parts) for shape in shapes]
        rows, chosen = self._read(path, shapes, parts, may_be_empty=interval is not None)
        rows = with_times(with_amounts(rows, settings.decimal_mark, "spend"), ["event_time", "request_time"], settings)
        judge = partial(events.judged_events, source=self._source, names=settings.event_names, event_type=event_type)
        name, rows = self._full(path, shapes) + str(interval or ""), interval.of(rows) if interval else rows
        return Input(EVENTS, name, chosen, rows, judge, events.publish_events, {"event_type": event_type})

    def _shapes(self, path: str, parts: Sequence[Part]) -> list[Shape]:
        log.info("ingest: reading %s", shown_path(path))
        return shapes_of(self._spark, path, parts, self._settings.encoding, self._settings.sheet)

    def _read(
        self, path: str, shapes: Sequence[Shape], parts: Sequence[Part], *, may_be_empty: bool = False
    ) -> tuple[DataFrame, Columns]:
        rows = self._held.enter_context(rows_of(self._spark, path, shapes, parts, may_be_empty=may_be_empty))
        chosen: Columns = {}
        for shape in shapes:
            for name, found in chosen_columns(parts, shape.columns, shape.file).items():
                chosen[name] = list(dict.fromkeys([*chosen.get(name, []), *found]))
        return rows, chosen

    def _read_with_best_id(
        self, path: str, shapes: Sequence[Shape], parts: Sequence[Part], *, is_snapshot: bool
    ) -> tuple[DataFrame, Columns]:
        """A column called `item_id` is taken at its word, and so is the one that this source's ids came from."""
        id_part, *others = parts
        last = last_good_run(self._warehouse, "ingest", f"{ITEMS.name}/{self._source}")
        earlier = json.loads(last["counts"]).get("columns", {}).get("item_id", []) if last else []
        trusted = ["item_id", *(earlier if len(earlier) == 1 else [])]
        shared = set.intersection(*({column_key(name) for name in shape.columns} for shape in shapes))
        # With another id column than its catalog's, a file of changes would add items in place of changing them.
        if shared.intersection(map(column_key, trusted)) or (last and not is_snapshot):
            return self._read(path, shapes, [replace(id_part, names=trusted), *others])

        faults = {}
        for names in [[name] for name in id_part.names if column_key(name) in shared] or [list(id_part.names)]:
            rows, chosen = self._read(path, shapes, [replace(id_part, names=names), *others])
            if not (fault := columns.id_fault(rows)):
                return rows, chosen
            faults[chosen["item_id"][0]] = fault
            rows.unpersist()
        raise columns.no_usable_id(shown_path(path), shapes[0].columns, faults)

    def _full(self, path: str, shapes: Sequence[Shape]) -> str:
        is_table = shapes[0].source.format is Format.TABLE
        return shapes[0].file if is_table else shown_path(self._warehouse.files.qualified(path))
