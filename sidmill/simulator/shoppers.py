"""Users whose tastes last, and are only loosely tied to their attributes."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sidmill.simulator.products import KINDS, Product

ATTRIBUTES = {"gender": ("f", "m"), "age": ("18-24", "25-39", "40-64"), "region": ("north", "south", "east", "west")}


@dataclass(frozen=True)
class Shopper:
    user_id: str
    attributes: Mapping[str, str]
    """The shopper's known attributes. Some may be missing."""
    activity: float
    interests: Mapping[str, float]
    """The strength of the shopper's interest in each category."""
    brands: frozenset[str]
    thrift: float
    """The degree to which a high price puts the shopper off."""


def make_shoppers(count: int, products: Sequence[Product], rng: random.Random) -> list[Shopper]:
    brands = sorted({product.brand for product in products})
    leanings = {age: {kind.category: rng.uniform(0.1, 0.6) for kind in KINDS} for age in ATTRIBUTES["age"]}
    shoppers = []
    for number in range(count):
        true = {name: rng.choice(values) for name, values in ATTRIBUTES.items()}
        shoppers.append(
            Shopper(
                user_id=f"u{number:06d}",
                attributes={name: value for name, value in true.items() if rng.random() < 0.9},
                activity=rng.lognormvariate(0, 1),
                interests={
                    category: rng.gammavariate(shape, 1) + 1e-3 for category, shape in leanings[true["age"]].items()
                },
                brands=frozenset(rng.sample(brands, max(1, len(brands) // 5))),
                thrift=rng.uniform(0, 2),
            )
        )
    return shoppers
