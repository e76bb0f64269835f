"""A seeded, simulated marketplace for the demo and the tests. Its brands and products are made up."""

import csv
import io
import math
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from sidmill.simulator.ads import Ad, place_ads
from sidmill.simulator.funnel import Funnel
from sidmill.simulator.offers import Offer, list_offers
from sidmill.simulator.products import Product, make_products
from sidmill.simulator.queries import QueryLabel, judge_queries
from sidmill.simulator.shoppers import ATTRIBUTES, Shopper, make_shoppers

SOME_DAY = datetime(2026, 3, 1, tzinfo=UTC)
SEARCHES_PER_SHOPPER = 12


@dataclass(frozen=True)
class Marketplace:
    products: Sequence[Product]
    offers: Sequence[Offer]
    labels: Sequence[QueryLabel]
    shoppers: Sequence[Shopper]
    ads: Sequence[Ad]
    events: Sequence[dict[str, Any]]

    def to_files(self) -> dict[str, bytes]:
        """Return the marketplace as CSV files by name. Only `truth.csv` says which product an offer is."""
        offers = [asdict(offer) for offer in self.offers]
        truth = [{"item_id": offer["item_id"], "product_id": offer.pop("product_id")} for offer in offers]
        tables = {
            "catalog": offers,
            "queries": [asdict(label) for label in self.labels],
            "truth": truth,
            "ads": [ad.to_row() for ad in self.ads],
            "users": [
                {"user_id": user.user_id, **dict.fromkeys(ATTRIBUTES), **user.attributes} for user in self.shoppers
            ],
            "events": self.events,
        }
        return {f"{name}.csv": _csv(rows) for name, rows in tables.items() if rows}


def simulate(
    products: int, seed: int = 0, *, ads: int = 0, searches: int = 0, days: int = 10, now: datetime = SOME_DAY
) -> Marketplace:
    """Simulate a marketplace. Each part has its own random stream, so that adding one leaves the others unchanged."""
    made = make_products(products, random.Random(f"products {seed}"))
    offers = list_offers(made, random.Random(f"offers {seed}"))
    labels = judge_queries(made, offers, random.Random(f"queries {seed}"))
    shoppers = make_shoppers(math.ceil(searches / SEARCHES_PER_SHOPPER), made, random.Random(f"shoppers {seed}"))
    placed = place_ads(ads, offers, now, random.Random(f"ads {seed}"))
    events = Funnel(made, offers, placed, random.Random(f"log {seed}")).log(shoppers, searches, days, now)
    return Marketplace(made, offers, labels, shoppers, placed, events)


def _csv(rows: Sequence[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
