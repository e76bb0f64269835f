"""Each label keeps the scale that it was given on, so that a later file neither moves its meaning nor is misread."""

from collections.abc import Collection
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sidmill.errors import InputError


class Scale(NamedTuple):
    low: float
    high: float

    def covers(self, other: "Scale") -> bool:
        return self.low <= other.low and other.high <= self.high

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


YES_OR_NO = Scale(0, 1)


def with_scales(labels: DataFrame) -> DataFrame:
    """Give the graded labels that an earlier release stored without a scale their own range."""
    unscaled = labels.where(F.isnull("scale_low"))
    low, high = unscaled.agg(F.min("relevance"), F.max("relevance")).collect()[0]
    bounds = {"scale_low": low, "scale_high": high}
    return labels.withColumns(
        {
            name: F.coalesce(name, F.when(F.isnotnull("relevance"), F.lit(bound).cast("double")))
            for name, bound in bounds.items()
        }
    )


def scale_of_file(found: Scale, stored: Collection[Scale], *, only_corrects: bool) -> Scale:
    """Return the scale of a file whose labels span `found`, or refuse it if its labels could be read two ways.

    `only_corrects` says that every one of its pairs is stored already, on one of the `stored` scales.
    """
    if not stored or found in stored:
        return found
    readings = [scale for scale in stored if scale.covers(found)]
    if YES_OR_NO.covers(found) and not (only_corrects and readings):
        readings.append(YES_OR_NO)
    if not readings and all(found.covers(scale) for scale in stored):
        return found
    middles = [(scale.low + scale.high) / 2 for scale in readings]
    if middles and (min(middles) == max(middles) or found.low >= max(middles) or found.high < min(middles)):
        return min(readings)
    raise InputError(
        f"The file's relevance runs from {found}, and that of the stored labels from "
        f"{' and from '.join(map(str, sorted(stored)))}, so it is not clear which of its labels are positive. "
        "Give the lowest and the highest that it could have, as in --set 'ingest.relevance_scale=[1, 5]'."
    )
