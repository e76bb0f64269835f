"""Gives work to the executors in chunks, and brings back their errors."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pyspark.errors import PythonException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sidmill.errors import InputError, UnavailableError
from udfs.devices import share_of_cores

LARGEST_CHUNK_SHARE = 0.05


def chunks_of(texts: DataFrame, total: int, chunk_size: int, tasks: int, *, may_grow: bool) -> Iterator[DataFrame]:
    """Split `total` rows into chunks by their `content_hash`, and spread each chunk over `tasks` partitions."""
    slices = math.ceil(total / chunk_size)
    place = F.pmod(F.xxhash64("content_hash"), F.lit(slices))
    for own in slices_of_chunks(slices, may_grow=may_grow):
        yield texts.where(place.between(own[0], own[-1])).repartition(tasks, "content_hash")


def slices_of_chunks(slices: int, *, may_grow: bool) -> Iterator[range]:
    """Each chunk reads all texts and all stored keys, so the number of chunks should not follow the number of texts.

    Chunks double up to their largest size. The first are small, so that a fault shows before much is spent.
    """
    start, widest = 0, math.ceil(slices * LARGEST_CHUNK_SHARE) if may_grow else 1
    while start < slices:
        end = min(slices, start + min(max(1, start), widest))
        yield range(start, end)
        start = end


def model_tasks(spark: SparkSession, wanted: int, parameters: Callable[[], int]) -> int:
    """Return how many of the `wanted` tasks can hold a model at once. More would only wait, and then load it again.

    `parameters` counts those of the model, on an executor.
    """
    context = spark.sparkContext
    if (tasks := min(wanted, context.defaultParallelism)) <= 1:
        return 1
    share = min(context.parallelize(range(tasks), tasks).map(lambda _: share_of_cores(parameters())).collect())
    return min(tasks, math.ceil(share * context.defaultParallelism))


@contextmanager
def input_errors_from_executors() -> Iterator[None]:
    """An InputError in a UDF reaches the driver as a traceback in text. Raise it again as itself."""
    try:
        yield
    except PythonException as error:
        for kind in (InputError, UnavailableError):
            if found := re.search(rf"^{kind.__module__}\.{kind.__name__}: (.*)", str(error), re.MULTILINE):
                raise kind(found[1]) from None
        raise
