"""Sellers' offers of the products. Each seller has a language and habits of its own."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from sidmill.simulator.products import LANGUAGES, Product

SELLERS = 30
PLACEHOLDER_GTIN = "0000000000000"
_SALES_TALK = ("NEW", "Free Shipping", "Genuine", "Best Price", "Sale")


@dataclass(frozen=True)
class Offer:
    item_id: str
    product_id: str
    seller_id: str
    title: str
    brand: str
    category: str
    price: float
    currency: str
    gtin: str
    mpn: str
    group_id: str
    available: bool


@dataclass(frozen=True)
class _Seller:
    seller_id: str
    language: int
    gives_keys: bool
    shouts: bool
    sloppiness: float
    """The chance of each slip: a typo, a part left out, or sales talk."""


def list_offers(products: Sequence[Product], rng: random.Random) -> list[Offer]:
    """Return every seller's offers. Popular products have more sellers, and no id or position reveals a product."""
    sellers = [
        _Seller(
            seller_id=f"seller-{number:02d}",
            language=rng.choices(range(len(LANGUAGES)), weights=(7, 1, 1, 1))[0],
            gives_keys=rng.random() < 0.4,
            shouts=rng.random() < 0.1,
            sloppiness=rng.uniform(0.02, 0.3),
        )
        for number in range(SELLERS)
    ]
    offers = []
    for product in products:
        for seller in rng.sample(sellers, min(12, round(product.popularity * rng.uniform(0.8, 2)))):
            offers += _sellers_offers(product, seller, rng)
    return sorted(offers, key=lambda offer: offer.item_id)


def _sellers_offers(product: Product, seller: _Seller, rng: random.Random) -> list[Offer]:
    """Return one offer for each variant of the product that the seller stocks."""

    def slips() -> bool:
        return rng.random() < seller.sloppiness

    noun = product.kind.names[seller.language]
    model = "" if slips() else rng.choice([product.model, product.model.replace("-", "")])
    names = [product.brand, _with_typo(product.line, rng) if slips() else product.line, model]
    words = [noun, *names] if LANGUAGES[seller.language] == "ru" else [*names, noun]
    words.append(rng.choice(product.figure))
    talk = rng.choice(_SALES_TALK) if slips() else ""
    stocked = rng.sample(range(len(product.variants)), rng.randint(1, min(2, len(product.variants))))
    group_id = f"{rng.getrandbits(40):010x}" if len(stocked) > 1 else ""
    price = round(product.price * rng.uniform(0.85, 1.2), 2)

    offers = []
    for variant in stocked:
        title = " ".join(filter(None, [*words, product.variants[variant], talk]))
        offers.append(
            Offer(
                item_id=f"{rng.getrandbits(56):014x}",
                product_id=product.product_id,
                seller_id=seller.seller_id,
                title=title.upper() if seller.shouts else title,
                brand="" if slips() else product.brand,
                category=product.kind.category,
                price=price,
                currency="EUR",
                gtin=product.gtins[variant] if seller.gives_keys else PLACEHOLDER_GTIN if slips() else "",
                mpn=product.model if seller.gives_keys else "",
                group_id=group_id,
                available=rng.random() < 0.95,
            )
        )
    return offers


def _with_typo(word: str, rng: random.Random) -> str:
    at = rng.randrange(1, len(word) - 1)
    return word[:at] + word[at + 1] + word[at] + word[at + 2 :]
