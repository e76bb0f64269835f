import pytest

from jobs.training_tables.labels import with_weights


@pytest.mark.parametrize(
    ("relevances", "min_relevance", "weights"),
    [
        ([1, 1.9, 2, 2.5, 3, None], None, [None, None, 0.5, 0.75, 1, 1]),
        ([0, 1], None, [None, 1]),
        ([1, 2, 3], 3, [None, None, 1]),
        ([4, 4], None, [1, 1]),
        ([None], 2, [1]),
    ],
)
def test_labels_from_the_threshold_up_are_positive(spark, relevances, min_relevance, weights):
    labels = spark.createDataFrame(
        [(None if r is None else float(r), None, None) for r in relevances],
        "relevance double, scale_low double, scale_high double",
    )
    assert [row.weight for row in with_weights(labels, min_relevance).collect()] == weights
