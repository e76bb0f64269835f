"""The true products, which come in families that differ in one figure."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

LANGUAGES = ("en", "de", "ru", "zh")


@dataclass(frozen=True)
class Kind:
    category: str
    names: Sequence[str]
    """The name of this kind of product in each language, in the order of `LANGUAGES`."""
    figures: Sequence[Sequence[str]]
    """The capacities or sizes that make another product, each with the ways that sellers spell it."""
    typical_price: float
    need: str
    """A query with which a shopper asks for this kind of product without naming it."""
    sizes: Sequence[str] = ()
    """The sizes that make only a variant, and not another product."""


def _figures(unit: str, *amounts: float) -> list[list[str]]:
    return [[f"{amount} {unit}", f"{amount}{unit}", f"{amount}{unit.lower()}"] for amount in amounts]


KINDS = (
    Kind(
        "Electronics > Phones",
        ("Smartphone", "Smartphone", "Смартфон", "智能手机"),
        _figures("GB", 64, 128, 256),
        420,
        "something to call and text with",
    ),
    Kind(
        "Electronics > Storage",
        ("External SSD", "Externe SSD", "Внешний накопитель", "移动固态硬盘"),
        [["500 GB", "500GB"], ["1 TB", "1TB", "1000 GB"], ["2 TB", "2TB", "2000 GB"]],
        95,
        "back up my photos",
    ),
    Kind(
        "Electronics > Audio",
        ("Wireless Headphones", "Kabellose Kopfhörer", "Беспроводные наушники", "无线耳机"),
        [[""]],
        80,
        "music on the train",
    ),
    Kind(
        "Electronics > TVs",
        ("Smart TV", "Fernseher", "Телевизор", "智能电视"),
        [[f"{n} inch", f'{n}"'] for n in (43, 55, 65)],
        560,
        "watch films at home",
    ),
    Kind(
        "Home > Kitchen",
        ("Electric Kettle", "Wasserkocher", "Электрический чайник", "电热水壶"),
        _figures("L", 1.2, 1.7),
        35,
        "boil water for tea",
    ),
    Kind(
        "Home > Cleaning",
        ("Vacuum Cleaner", "Staubsauger", "Пылесос", "吸尘器"),
        _figures("W", 600, 900),
        170,
        "get pet hair off the carpet",
    ),
    Kind(
        "Tools > Power Tools",
        ("Cordless Drill", "Akkuschrauber", "Аккумуляторная дрель", "充电式电钻"),
        _figures("V", 12, 18),
        110,
        "put up a shelf",
    ),
    Kind(
        "Beauty > Hair", ("Shampoo", "Shampoo", "Шампунь", "洗发水"), _figures("ml", 250, 400, 750), 8, "wash dry hair"
    ),
    Kind(
        "Sports > Shoes",
        ("Running Shoes", "Laufschuhe", "Кроссовки для бега", "跑步鞋"),
        [[""]],
        90,
        "train for a marathon",
        ("40", "42", "44"),
    ),
    Kind(
        "Clothing > Outerwear",
        ("Rain Jacket", "Regenjacke", "Куртка-дождевик", "防雨夹克"),
        [[""]],
        120,
        "stay dry on a hike",
        ("S", "M", "XL"),
    ),
)
_SYLLABLES = (
    "ba",
    "cor",
    "del",
    "fen",
    "ga",
    "hul",
    "ki",
    "lum",
    "mo",
    "nex",
    "or",
    "pra",
    "quo",
    "ri",
    "sal",
    "tev",
    "u",
    "vor",
    "zan",
)
_COLOURS = ("Black", "White", "Blue", "Red", "Grey")


@dataclass(frozen=True)
class Product:
    product_id: str
    kind: Kind
    brand: str
    line: str
    model: str
    figure: Sequence[str]
    variants: Sequence[str]
    gtins: Sequence[str]
    """The GTIN of each variant."""
    price: float
    popularity: float


def make_products(count: int, rng: random.Random) -> list[Product]:
    brands = {kind.category: [_name(rng) for _ in range(3 + count // 150)] for kind in KINDS}
    products: list[Product] = []
    while len(products) < count:
        kind = rng.choice(KINDS)
        brand, line = rng.choice(brands[kind.category]), _name(rng)
        series, number = "".join(rng.sample(ascii_uppercase, 2)), rng.randrange(100, 9_000)
        price = kind.typical_price * rng.lognormvariate(0, 0.35)
        colours = rng.sample(_COLOURS, rng.randint(1, 2))
        variants = [f"{colour} Size {size}" for colour in colours for size in kind.sizes] or colours
        for step, figure in enumerate(kind.figures[: rng.randint(1, len(kind.figures))]):
            products.append(
                Product(
                    product_id=f"p{len(products):06d}",
                    kind=kind,
                    brand=brand,
                    line=line,
                    model=f"{series}-{number + 10 * step}",
                    figure=figure,
                    variants=variants,
                    gtins=[_gtin(rng) for _ in variants],
                    price=price * 1.3**step,
                    popularity=rng.paretovariate(1.5),
                )
            )
    return products[:count]


def _name(rng: random.Random) -> str:
    return "".join(rng.sample(_SYLLABLES, 3)).capitalize()


def _gtin(rng: random.Random) -> str:
    body = f"40{rng.randrange(10**10):010d}"
    return body + str(-sum(int(digit) * (3 if at % 2 else 1) for at, digit in enumerate(body)) % 10)
