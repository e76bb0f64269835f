import random

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from sidmill.evaluation.baselines import bm25, dense
from sidmill.evaluation.metrics import score_ranking


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_plain_counts_and_scikit_learn(seed):
    rng = random.Random(seed)
    ranked = rng.sample(range(150), 150)
    relevant = set(rng.sample(range(150), rng.randint(1, 60)))
    expected = {f"recall@{k}": len(relevant.intersection(ranked[:k])) / len(relevant) for k in (1, 10, 100)}
    expected["ndcg@10"] = ndcg_score([[item in relevant for item in ranked]], [range(150, 0, -1)], k=10)
    assert score_ranking(ranked[:100], relevant) == pytest.approx(expected)


def test_bm25_reads_model_numbers_and_chinese_and_returns_only_matches():
    texts = ["Sony KD-55X television", "Sony kettle", "淡水珍珠项链", "garden hose"]
    assert bm25(texts, ["sony kd55x", "珍珠", "zebra", "?"], 10) == [[0, 1], [2], [], []]


def test_dense_ranks_by_inner_product():
    assert dense(np.eye(3, dtype=np.float32), np.array([[0.2, 0.9, 0.4]], np.float32), 10) == [[1, 2, 0]]
