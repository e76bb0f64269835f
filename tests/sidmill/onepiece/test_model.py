import random

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.metrics import roc_auc_score

from sidmill.evaluation.onepiece import auc
from sidmill.kinds.onepiece import FusionSettings, OnePieceSettings
from sidmill.onepiece.batches import ANCHOR_COLUMNS, Collator
from sidmill.onepiece.features import Items
from sidmill.onepiece.network import NETWORKS
from sidmill.onepiece.search import fused_score

IDS = list("abcdefghij")
TASKS = {"retrieval": ["impression", "click"], "ranking": ["click", "cart", "order"]}
CATALOG = pa.Table.from_pylist(
    [
        dict.fromkeys(["item_id", "title", "category", "brand", "seller_id", "cluster_id"], name)
        | {"price": 2.0, "available": True, "codes": [n, 1]}
        for n, name in enumerate(IDS)
    ]
)


def build(mode, **settings):
    torch.manual_seed(0)
    recipe = OnePieceSettings(mode=mode, width=32, hash_buckets=4096, **settings)
    collate = Collator(Items(CATALOG, 4096, semantic_ids=recipe.semantic_ids), 4096, 5, 3)
    return NETWORKS[mode](recipe, TASKS[mode], 5, 3).eval(), collate


def random_rows(mode, seed, count=6):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        history, items = rng.choices([*IDS, "unknown"], k=rng.randint(0, 5)), rng.sample(IDS, rng.randint(3, 6))
        row = {"user_id": "u", "user_attributes": [("age", "9")], "query": rng.choice(IDS), "query_popularity": 3}
        row |= {
            "history_ids": history,
            "history_types": ["cart"] * len(history),
            "history_ages": [10**9] * len(history),
        }
        row |= {name: rng.sample(IDS, rng.randint(0, 3)) for name in ANCHOR_COLUMNS}
        if mode == "ranking":
            rows.append(
                row
                | {"item_ids": items}
                | {f"{task}_labels": [int(i == row["query"] or i < "c") for i in items] for task in TASKS[mode]}
            )
        else:
            rows.append(row | {"clicked_ids": [row["query"]], "shown_ids": items[:1], "negative_ids": []})
    return rows


def outputs(network, collate, rows, **options):
    """For each row, `[tasks, width or candidates]`."""
    if "item_ids" not in rows[0]:
        return list(torch.stack(network.request_vectors(collate(rows), **options), 1))
    logits = torch.stack(list(network.logits(collate(rows), **options).values()), 1)
    return [of_row[:, : len(row["item_ids"])] for of_row, row in zip(logits, rows, strict=True)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("mode", "settings"), [("retrieval", {}), ("ranking", {}), ("ranking", {"candidates_see_each_other": False})]
)
def test_neither_the_cache_nor_padding_changes_the_output(mode, settings, seed):
    model, rows = build(mode, **settings), random_rows(mode, seed)
    together = outputs(*model, rows)
    torch.testing.assert_close(together, outputs(*model, rows, uses_cache=False))
    torch.testing.assert_close(together, [outputs(*model, [row])[0] for row in rows])


@pytest.mark.parametrize("see_each_other", [True, False])
def test_permuting_the_candidates_permutes_the_scores(see_each_other):
    model = build("ranking", candidates_see_each_other=see_each_other)
    for row in random_rows("ranking", 0):
        order = np.random.default_rng(0).permutation(len(row["item_ids"]))
        scores, moved, alone = outputs(
            *model,
            [
                row | {"item_ids": ids}
                for ids in (row["item_ids"], [row["item_ids"][at] for at in order], row["item_ids"][:1])
            ],
        )
        torch.testing.assert_close(scores[:, order], moved)
        assert torch.allclose(scores[:, :1], alone, atol=1e-6) != see_each_other


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("history", {"history_ids": ["j"], "history_types": ["order"], "history_ages": [1]}),
        ("anchors", {"click_anchors": ["j", "i", "h"]}),
        ("situation", {"query": "other", "user_attributes": None}),
    ],
)
def test_a_part_is_read_unless_it_is_switched_off(part, change):
    (row,) = random_rows("retrieval", 1, 1)
    for is_on in (True, False):
        assert torch.allclose(*outputs(*build("retrieval", **{part: is_on}), [row, row | change]), atol=1e-6) != is_on


@pytest.mark.parametrize("mode", TASKS)
@pytest.mark.parametrize("progressive", [True, False])
def test_each_loss_trains_the_steps_up_to_its_own(mode, progressive):
    network, collate = build(mode, progressive=progressive)
    losses = network(**collate(random_rows(mode, 0)))
    assert len(losses) == 6
    for name, loss in losses.items():
        steps, table = torch.autograd.grad(
            loss, [network.backbone.step_positions, network.tokens.table.weight], retain_graph=True
        )
        own = TASKS[mode].index(name.split("_")[0]) + 1 if progressive else len(steps)
        assert steps.any(1).tolist() == [step < own for step in range(len(steps))] and table.any()


@pytest.mark.parametrize("settings", [{}, {"reasoning": False}, {"backbone": "two-tower"}])
def test_retrieval_learns_which_item_a_query_leads_to(settings):
    network, collate = build("retrieval", **settings)
    optimizer = torch.optim.AdamW(network.train().parameters(), 5e-3)
    for step in range(80):
        optimizer.zero_grad()
        sum(network(**collate(random_rows("retrieval", step, 32))).values()).backward()
        optimizer.step()
    rows = random_rows("retrieval", -999, 20)
    scores = (
        network.eval().request_vectors(collate(rows))[-1]
        @ network.item_vectors(torch.from_numpy(collate.items.features[1:]).long()).T
    )
    assert [IDS[best] for best in scores.argmax(1)] == [row["query"] for row in rows]


def test_auc_and_gauc_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels, scores, groups = rng.integers(2, size=90), rng.integers(5, size=90), rng.integers(3, size=90)
    each = [roc_auc_score(labels[groups == g], scores[groups == g]) for g in range(3)]
    assert auc(labels, scores, groups) == pytest.approx(np.average(each, weights=np.bincount(groups)))
    assert auc(labels, scores, np.zeros(90)) == pytest.approx(roc_auc_score(labels, scores))
    assert auc(labels, scores, labels) is None


def test_the_fusion_follows_the_papers_formula():
    fusion = FusionSettings(click_power=2, order_power=0.5, conversion_weight=3, price_weight=0.1, ecpm_weight=0.01)
    assert fused_score(fusion, {"click": 0.5, "order": 0.04}, 20, 2) == pytest.approx(
        3 * 0.05 + 0.1 * 0.05 * 20 + 0.01 * 0.5 * 1_000
    )


def test_history_comes_newest_first_with_its_types_and_the_bits_of_its_ages():
    long, empty = random_rows("retrieval", 0, 2)
    seconds = [5, 2**40, 1024, 1023, 1, 0]
    long |= {"history_ids": IDS[:6], "history_types": ["click"] * 4 + ["cart", "order"]}
    long |= {"history_ages": [age * 10**6 + 999_999 for age in seconds]}
    empty |= {name: [] for name in ("history_ids", "history_types", "history_ages")}
    batch = build("retrieval")[1]([long, empty])
    assert batch["history_types"].tolist() == [[2, 1, 0, 0, 0], [0] * 5]
    assert batch["history_ages"].tolist() == [[0, 1, 10, 11, 23], [0] * 5]
