"""A seeded, simulated marketplace for the demo and the tests. Its brands and products are made up."""

import csv
import io
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sidmill.simulator.offers import Offer, list_offers
from sidmill.simulator.products import Product, make_products
from sidmill.simulator.queries import QueryLabel, judge_queries


@dataclass(frozen=True)
class Marketplace:
    products: Sequence[Product]
    offers: Sequence[Offer]
    labels: Sequence[QueryLabel]

    def to_files(self) -> dict[str, bytes]:
        """CSV files by name. Only `truth.csv` says which product an offer is."""
        offers = [asdict(offer) for offer in self.offers]
        truth = [{"item_id": offer["item_id"], "product_id": offer.pop("product_id")} for offer in offers]
        return {
            "catalog.csv": _csv(offers),
            "queries.csv": _csv([asdict(label) for label in self.labels]),
            "truth.csv": _csv(truth),
        }


def simulate(products: int, seed: int = 0) -> Marketplace:
    """Each part draws from a stream of its own, so that adding a part leaves the others as they were."""
    made = make_products(products, random.Random(f"products {seed}"))
    offers = list_offers(made, random.Random(f"offers {seed}"))
    return Marketplace(made, offers, judge_queries(made, offers, random.Random(f"queries {seed}")))


def _csv(rows: Sequence[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
