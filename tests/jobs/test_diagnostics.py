import math
import random
from collections import Counter, defaultdict
from importlib.resources import files
from itertools import combinations, takewhile
from statistics import mean

import pytest

from jobs.core.frames import from_rows
from jobs.diagnostics.metrics import drift, measure
from schemas.semantic_ids import ITEM_SIDS
from tests.support import day

DDL = "item_id string, codes array<int>, cluster_id string"


def brute_force(items):
    def shared(pair):
        return len(list(takewhile(lambda codes: codes[0] == codes[1], zip(pair[0][1], pair[1][1], strict=True))))

    clusters = defaultdict(list)
    for item in items:
        clusters[item[2] or item[0]].append(item)
    within = [[shared(pair) for pair in combinations(members, 2)] for members in clusters.values() if len(members) > 1]
    twins = {a[0]: [b for b in items if b is not a and b[1] == a[1]] for a in items}
    distinct = len({tuple(item[1]) for item in items})
    return {
        "items": len(items),
        "distinct_ids": distinct,
        "largest_bucket": 1 + max(map(len, twins.values())),
        "collision_rate": 1 - distinct / len(items),
        "colliding_share": mean(bool(others) for others in twins.values()),
        "cross_product_share": mean(any(a[2] is None or b[2] != a[2] for b in twins[a[0]]) for a in items),
        "alsp": mean(map(mean, within)),
        "alsp_pairs": mean(length for lengths in within for length in lengths),
        "alsp_random": mean(map(shared, combinations(items, 2))),
    }


@pytest.mark.parametrize("seed", range(4))
def test_the_sql_equals_a_brute_force_count(spark, seed):
    rng = random.Random(seed)
    levels, codewords = rng.randint(2, 5), rng.randint(2, 6)
    items = []
    for cluster in range(25):
        centre = [rng.randrange(codewords) for _ in range(levels)]
        for member in range(rng.choice([1, 1, 2, 3, 9])):
            codes = [code if rng.random() < 0.8 else rng.randrange(codewords) for code in centre]
            items.append((f"{cluster}-{member}", codes, None if rng.random() < 0.1 else str(cluster)))

    metrics = measure(spark.createDataFrame(items, DDL))
    for level, row in enumerate(metrics.pop("levels")):
        shares = [count / len(items) for count in Counter(item[1][level] for item in items).values()]
        perplexity = math.prod(share**-share for share in shares)
        assert row == pytest.approx({"level": level + 1, "used": len(shares), "perplexity": perplexity})
    assert level == levels - 1
    assert metrics == pytest.approx(brute_force(items))


def test_one_item_has_no_alsp(spark):
    metrics = measure(spark.createDataFrame([("a", [0, 1], "c")], DDL))
    assert [metrics[name] for name in ("items", "collision_rate", "alsp", "alsp_random")] == [1, 0, None, None]


def test_a_file_runs_as_it_is_pasted(spark):
    spark.createDataFrame([("a", [0, 1], "c"), ("b", [0, 2], "c")], DDL).createOrReplaceTempView("coded_items")
    try:
        assert spark.sql(files("jobs.diagnostics").joinpath("alsp.sql").read_text()).first().alsp == 1
    finally:
        spark.catalog.dropTempView("coded_items")


def test_drift_is_the_share_of_items_that_moved_between_first_codes(spark):
    def sid(code, assigned, retired=None, version="v"):
        return {
            "tokenizer_version": version,
            "codes": [code, 0],
            "assigned_at": day(assigned),
            "retired_at": retired and day(retired),
        }

    rows = [sid(0, 1), sid(0, 1, 2), sid(1, 1), sid(1, 1), sid(2, 2), sid(2, 3), sid(7, 0, version="other")]
    # From (1/2, 1/2, 0) to (1/5, 2/5, 2/5).
    assert drift(from_rows(spark, ITEM_SIDS, rows), "v") == pytest.approx(0.4)
