import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from udfs.lists import flat, nested
from udfs.matching import nearest

ids = st.sampled_from([-(2**63), -5, 0, 7, 2**63 - 1])
SCHEMA = pa.schema({"listing_id": pa.int64(), "shard": pa.int32(), "other_id": pa.int64(), "cosine": pa.int16()})


def table(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


@given(st.lists(st.tuples(ids, st.just(3), ids, st.integers(0, 10_000))))
def test_lists_give_back_their_rows(rows):
    assert flat(nested(table(rows), ["listing_id", "shard"])) == table(rows)


@given(st.dictionaries(st.tuples(ids, ids), st.sampled_from([1_000, 1_001, 10_000]), min_size=1), st.randoms())
def test_the_nearest_of_several_blocks_are_those_of_a_plain_sort(cosines, rng):
    met = [(a, 3, b, steps) for (a, b), steps in cosines.items() for _ in range(rng.randint(1, 3))]
    rng.shuffle(met)
    expected = []
    for listing in sorted({a for a, _ in cosines}):
        best = sorted((-steps, b) for (a, b), steps in cosines.items() if a == listing)[:2]
        expected += [(listing, 3, b, -steps / 10_000, rank) for rank, (steps, b) in enumerate(best, 1)]
    found = nearest(nested(table(met), ["listing_id", "shard"]), 2)
    assert [tuple(row.values()) for row in found.to_pylist()] == expected
