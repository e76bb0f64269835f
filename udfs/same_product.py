import pyarrow as pa

from sidmill.same_product import ProductFacts, is_same_product


def are_same_products(min_title_overlap: float, before: pa.Array, after: pa.Array) -> pa.Array:
    """Return whether each item is still the same product, from two arrays of structs with `ProductFacts`' fields."""
    pairs = zip(before.to_pylist(), after.to_pylist(), strict=True)
    verdicts = [
        old == new or is_same_product(ProductFacts(**old), ProductFacts(**new), min_title_overlap) for old, new in pairs
    ]
    return pa.array(verdicts, pa.bool_())
