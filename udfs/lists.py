"""Converts between one row for each pair and one row of parallel lists for each listing.

Lists are cheaper to move, because Spark's costs are by the row.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.matching.arrays import starts_run


def nested(rows: pa.Table, keys: Sequence[str]) -> pa.Table:
    """Return one row for each run of the first key, in which the columns that are not `keys` are lists."""
    ids = rows[keys[0]].to_numpy()
    starts = np.flatnonzero(starts_run(ids))
    offsets = pa.array(np.r_[starts, len(ids)], pa.int32())
    return pa.table(
        {
            name: column.take(starts) if name in keys else pa.ListArray.from_arrays(offsets, column.combine_chunks())
            for name, column in zip(rows.column_names, rows.columns, strict=True)
        }
    )


def flat(rows: pa.Table) -> pa.Table:
    """Return one row for each entry of the parallel lists, which undoes `nested`."""
    lists = [field.name for field in rows.schema if pa.types.is_list(field.type)]
    owners = pc.list_parent_indices(rows[lists[0]].combine_chunks())
    return pa.table(
        {name: pc.list_flatten(rows[name]) if name in lists else rows[name].take(owners) for name in rows.column_names}
    )
