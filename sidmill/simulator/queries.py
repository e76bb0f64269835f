"""Shoppers' queries, with how well some offers answer them, from 1 to 3."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sidmill.simulator.offers import Offer
from sidmill.simulator.products import Product


@dataclass(frozen=True)
class QueryLabel:
    query: str
    item_id: str
    relevance: int
    segment: str


def judge_queries(products: Sequence[Product], offers: Sequence[Offer], rng: random.Random) -> list[QueryLabel]:
    offers_of = defaultdict(list)
    for offer in offers:
        offers_of[offer.product_id].append(offer)

    labels: dict[tuple[str, str], QueryLabel] = {}
    for product in products:
        noun = product.kind.names[0]
        asked = [
            (f"{product.brand} {product.line} {product.figure[0]}", 3, "product"),
            (f"{product.brand} {product.model}", 3, "product"),
            (f"{product.brand} {noun}", 2, "brand"),
            (product.kind.need, 2, "need"),
        ]
        for text, relevance, segment in rng.sample(asked, 2):
            query = text.strip().lower()
            for offer in offers_of[product.product_id]:
                labels[query, offer.item_id] = QueryLabel(query, offer.item_id, relevance, segment)
            stray = rng.choice(offers)
            if stray.category != product.kind.category:
                labels.setdefault((query, stray.item_id), QueryLabel(query, stray.item_id, 1, segment))
    return list(labels.values())
