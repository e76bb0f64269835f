"""Ads for some of the offers, with bids, run times and targeting."""

import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sidmill.ads.targeting import may_see
from sidmill.simulator.offers import Offer
from sidmill.simulator.shoppers import ATTRIBUTES


@dataclass(frozen=True)
class Ad:
    ad_id: str
    offer: Offer
    bid: float
    ends_at: datetime | None
    targeting: Mapping[str, Sequence[str]]

    def runs_for(self, attributes: Mapping[str, str], at: datetime) -> bool:
        return (self.ends_at is None or at < self.ends_at) and may_see(self.targeting, attributes)

    def to_row(self) -> dict[str, Any]:
        return {
            "ad_id": self.ad_id,
            "title": self.offer.title,
            "category": self.offer.category,
            "advertiser_id": self.offer.seller_id,
            "item_id": self.offer.item_id,
            "bid": self.bid,
            "ends_at": self.ends_at and self.ends_at.isoformat(),
            "targeting": json.dumps(self.targeting),
        }


def random_targeting(rng: random.Random) -> dict[str, list[str]]:
    """Draw one ad's targeting. Each attribute is targeted by a quarter of the ads."""
    chosen = {name: values for name, values in ATTRIBUTES.items() if rng.random() < 0.25}
    return {name: rng.sample(values, rng.randint(1, len(values) - 1)) for name, values in chosen.items()}


def place_ads(count: int, offers: Sequence[Offer], now: datetime, rng: random.Random) -> list[Ad]:
    """Make ads for up to `count` of the offers. A tenth of the ads end within a week before or after `now`."""
    return [
        Ad(
            ad_id=f"ad{number:05d}",
            offer=offer,
            bid=round(rng.lognormvariate(-0.7, 0.5), 2),
            ends_at=now + timedelta(hours=rng.randint(-168, 168)) if rng.random() < 0.1 else None,
            targeting=random_targeting(rng),
        )
        for number, offer in enumerate(rng.sample(offers, min(count, len(offers))))
    ]
