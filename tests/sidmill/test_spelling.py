import re

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from sidmill.spelling import Spelling
from tests.support import spelled
from udfs.quantize import spell

SPELLING = Spelling(levels=2, codewords=3)
sid = st.tuples(st.tuples(st.integers(0, 2), st.integers(0, 2)), st.integers(0, 300) | st.integers(0, 2**31))


def test_the_default_spelling():
    assert spelled(Spelling(levels=5, codewords=32), [1, 0, 6, 2, 9], 0) == "<a-1><b-0><c-6><d-2><e-9><z-0>"
    assert spelled(Spelling(levels=1, codewords=2, template="<{level}_{code}>"), [1], 10_034) == "<a_1><y_1><y_0><z_34>"


@given(st.lists(sid, unique=True, min_size=2, max_size=30))
def test_sids_use_the_fixed_vocabulary_and_none_is_a_prefix_of_another(sids):
    texts = [spelled(SPELLING, *each) for each in sids]
    assert set(re.findall("<.*?>", "".join(texts))) <= set(SPELLING.vocabulary)
    assert all(sum(other.startswith(one) for other in texts) == 1 for one in texts)


@given(st.lists(sid, max_size=30))
def test_a_batch_is_spelled_as_each_sid_alone(sids):
    codes = pa.array([codes for codes, _ in sids], pa.list_(pa.int32()))
    texts = spell(SPELLING, codes, pa.array([collision for _, collision in sids], pa.int64()))
    assert texts.to_pylist() == [spelled(SPELLING, *each) for each in sids]
