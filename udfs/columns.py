from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F


def over_batches(function: Callable[..., pa.Array], return_type: str) -> Callable[..., Column]:
    """Make a column function from a function that takes and returns Arrow arrays."""

    def apply(*arrays: pa.Array) -> pa.Array:
        return function(*arrays)

    # pyspark's stubs lack the form that infers the kind from these annotations.
    return F.arrow_udf(apply, return_type)  # type: ignore[call-overload]


def over_values(function: Callable[..., Any], return_type: str) -> Callable[..., Column]:
    """Make a column function from a function on plain values, for logic that serving shares and SQL cannot express."""
    arrow_type = pa.type_for_alias(return_type)
    return over_batches(
        lambda *arrays: pa.array(map(function, *(a.to_pylist() for a in arrays)), arrow_type), return_type
    )


def over_distinct(function: Callable[[str], str], return_type: str) -> Callable[..., Column]:
    """Make a column function that calls `function` once for each distinct text of a batch. Null stays null."""
    return over_batches(partial(map_distinct, function, arrow_type=pa.type_for_alias(return_type)), return_type)


def map_distinct(function: Callable[[str], Any], texts: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    encoded = texts.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), arrow_type).take(encoded.indices)
