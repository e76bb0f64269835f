"""A search log: candidates, impressions, clicks, carts and orders, and the ads that were shown beside them.

The search engine knows relevance and popularity, but no user. A shopper looks at lower positions less often, and
clicks by relevance, brand, price and the product's popularity.
"""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

from sidmill.simulator.ads import Ad
from sidmill.simulator.offers import Offer
from sidmill.simulator.products import Product
from sidmill.simulator.shoppers import Shopper

CANDIDATES, SHOWN, AD_SLOTS = 16, 8, 3
EVENT_COLUMNS = ("event_time", "event_type", "user_id", "request_id", "query", "item_id", "ad_id", "position", "spend")


@dataclass(frozen=True)
class _Search:
    request_id: str
    at: datetime
    shopper: Shopper
    wanted: Product
    query: str
    names_brand: bool
    names_line: bool

    def relevance(self, product: Product) -> float:
        """Score a product of the wanted category by whether it has the brand and the line that the query names."""
        is_of_brand = self.names_brand and product.brand == self.wanted.brand
        return 1.5 * is_of_brand + 1.5 * (is_of_brand and self.names_line and product.line == self.wanted.line)

    def appeal(self, offer: Offer, product: Product) -> float:
        log_price_ratio = math.log(offer.price / product.kind.typical_price)
        taste = 1.5 * (product.brand in self.shopper.brands) - self.shopper.thrift * log_price_ratio
        return 0.6 * self.relevance(product) + taste + 0.3 * math.log(product.popularity)

    def event(self, kind: str, seconds_later: float = 0, **values: Any) -> dict[str, Any]:
        time = self.at + timedelta(seconds=round(seconds_later))
        own = {"user_id": self.shopper.user_id, "request_id": self.request_id, "query": self.query}
        return dict.fromkeys(EVENT_COLUMNS) | {"event_time": time, "event_type": kind} | own | values


class Funnel:
    def __init__(
        self, products: Sequence[Product], offers: Sequence[Offer], ads: Sequence[Ad], rng: random.Random
    ) -> None:
        self._rng = rng
        self._product = {product.product_id: product for product in products}
        self._offers: dict[str, list[Offer]] = defaultdict(list)
        self._ads: dict[str, list[Ad]] = defaultdict(list)
        for offer in offers:
            if offer.available:
                self._offers[offer.category].append(offer)
        for ad in ads:
            self._ads[ad.offer.category].append(ad)

    def log(self, shoppers: Sequence[Shopper], searches: int, days: int, until: datetime) -> list[dict[str, Any]]:
        """Return the events of `searches` searches in time order, without those from `until` on."""
        activity = list(accumulate(shopper.activity for shopper in shoppers))
        events: list[dict[str, Any]] = []
        for number in range(searches if self._offers else 0):
            at = until - timedelta(seconds=self._rng.randint(1, days * 86_400))
            search = self._search(f"r{number:07d}", at, self._rng.choices(shoppers, cum_weights=activity)[0])
            events += [*self._results(search), *self._sponsored(search)]
        return sorted((event for event in events if event["event_time"] < until), key=lambda event: event["event_time"])

    def _search(self, request_id: str, at: datetime, shopper: Shopper) -> _Search:
        rng, categories = self._rng, sorted(self._offers)
        (category,) = rng.choices(categories, [shopper.interests[category] for category in categories])
        # Popular products have more offers, so they are wanted more often.
        known = [self._product[offer.product_id] for offer in rng.choices(self._offers[category], k=4)]
        (wanted,) = rng.choices(known, [3 if product.brand in shopper.brands else 1 for product in known])
        noun = wanted.kind.names[0]
        forms = [
            (noun, False, False),
            (wanted.kind.need, False, False),
            (f"{wanted.brand} {noun}", True, False),
            (f"{wanted.brand} {wanted.line}", True, True),
        ]
        ((text, *names),) = rng.choices(forms, (3, 1, 3, 3))
        return _Search(request_id, at, shopper, wanted, text.lower(), *names)

    def _results(self, search: _Search) -> Iterator[dict[str, Any]]:
        rng = self._rng

        def engine_score(offer: Offer) -> float:
            product = self._product[offer.product_id]
            return 2 * search.relevance(product) + 0.5 * math.log(product.popularity) + rng.gauss(0, 1)

        for position, offer in enumerate(
            heapq.nlargest(CANDIDATES, self._offers[search.wanted.kind.category], engine_score), 1
        ):
            if position > SHOWN:
                yield search.event("candidate", item_id=offer.item_id)
                continue
            yield search.event("impression", item_id=offer.item_id, position=position)
            appeal = search.appeal(offer, self._product[offer.product_id])
            if self._is_seen(position) and self._happens(appeal - 2.5):
                yield search.event("click", clicked := rng.uniform(2, 90), item_id=offer.item_id, position=position)
                if self._happens(0.7 * appeal - 2.3):
                    yield search.event("cart", carted := clicked + rng.uniform(10, 300), item_id=offer.item_id)
                    if self._happens(0.5 * appeal - 1):
                        # A checkout does not know which search it came from.
                        later = carted + 1 + rng.expovariate(1 / 7_200)
                        yield search.event("order", later, item_id=offer.item_id, request_id=None, query=None)

    def _sponsored(self, search: _Search) -> Iterator[dict[str, Any]]:
        rng = self._rng

        def auction_score(ad: Ad) -> float:
            return ad.bid * (1 + search.relevance(self._product[ad.offer.product_id])) * rng.lognormvariate(0, 0.5)

        bidding = [
            ad for ad in self._ads[search.wanted.kind.category] if ad.runs_for(search.shopper.attributes, search.at)
        ]
        for position, ad in enumerate(heapq.nlargest(AD_SLOTS, bidding, auction_score), 1):
            yield search.event("impression", ad_id=ad.ad_id, position=position)
            if self._is_seen(position) and self._happens(
                search.appeal(ad.offer, self._product[ad.offer.product_id]) - 2.5
            ):
                spend = round(ad.bid * rng.uniform(0.5, 1), 2)
                yield search.event("click", rng.uniform(2, 90), ad_id=ad.ad_id, position=position, spend=spend)

    def _is_seen(self, position: int) -> bool:
        return self._rng.random() < position**-0.5

    def _happens(self, logit: float) -> bool:
        return self._rng.random() < 1 / (1 + math.exp(-logit))
