import pyarrow as pa

from sidmill.identity import Listing, is_same_product


def are_same_products(min_title_overlap: float, before: pa.Array, after: pa.Array) -> pa.Array:
    """From two arrays of structs with the fields of a Listing."""
    pairs = zip(before.to_pylist(), after.to_pylist(), strict=True)
    verdicts = [old == new or is_same_product(Listing(**old), Listing(**new), min_title_overlap) for old, new in pairs]
    return pa.array(verdicts, pa.bool_())
