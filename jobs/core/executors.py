"""Gives work to the executors in chunks, and brings back their errors."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import PythonException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sidmill.errors import InputError


def chunks_of(texts: DataFrame, total: int, chunk_size: int, tasks: int) -> Iterator[DataFrame]:
    """Split `total` rows into chunks by their `content_hash`, and spread each chunk over `tasks` partitions."""
    chunks = math.ceil(total / chunk_size)
    for chunk in range(chunks):
        of_chunk = texts.where(F.pmod(F.xxhash64("content_hash"), F.lit(chunks)) == chunk)
        yield of_chunk.repartition(tasks, "content_hash")


@contextmanager
def input_errors_from_executors() -> Iterator[None]:
    """An InputError in a UDF reaches the driver as a traceback in text. Raise it again as itself."""
    try:
        yield
    except PythonException as error:
        if found := re.search(rf"^{InputError.__module__}\.InputError: (.*)", str(error), re.MULTILINE):
            raise InputError(found[1]) from None
        raise
