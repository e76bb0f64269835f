"""Between one row for each pair and one row of parallel lists for each listing. Spark's costs are by the row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.matching.arrays import starts_run


def nested(rows: pa.Table, keys: Sequence[str]) -> pa.Table:
    """The other columns become lists, one for each run of the first key."""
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
    """The reverse of `nested`."""
    lists = [field.name for field in rows.schema if pa.types.is_list(field.type)]
    owners = pc.list_parent_indices(rows[lists[0]].combine_chunks())
    return pa.table(
        {name: pc.list_flatten(rows[name]) if name in lists else rows[name].take(owners) for name in rows.column_names}
    )
