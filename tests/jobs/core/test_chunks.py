import pytest

from jobs.core.executors import slices_of_chunks


@pytest.mark.parametrize("slices", [1, 2, 20, 21, 2_000, 99_999])
def test_chunks_start_small_take_each_slice_once_and_stay_few(slices):
    chunks = list(slices_of_chunks(slices, may_grow=True))
    assert [number for chunk in chunks for number in chunk] == list(range(slices))
    assert len(chunks[0]) == 1 and len(chunks) <= 33 and max(map(len, chunks)) <= slices / 20 + 1
    assert len(list(slices_of_chunks(slices, may_grow=False))) == slices
