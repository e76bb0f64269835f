import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidmill.spelling import Spelling
from sidmill.tokenizers import Tokenizer
from sidmill.tokenizers.reassign import reassign
from sidmill.vectors import to_lists, to_matrix

QUANTIZED_DDL = "struct<codes: array<int>, last_distances: array<float>>"
REASSIGNED_DDL = "item_id string, codes array<int>"


def quantize(tokenizer: Tokenizer, embeddings: pa.Array) -> pa.Array:
    """Return a struct of `QUANTIZED_DDL` for each vector. The distances are empty unless reassignment needs them."""
    codes, distances = tokenizer.quantize(to_matrix(embeddings))
    needed = distances if tokenizer.reassigns_last_level else distances[:, :0]
    return pa.StructArray.from_arrays([to_lists(codes), to_lists(needed)], ["codes", "last_distances"])


def reassign_prefix(codewords: int, rows: pa.Table) -> pa.Table:
    """Return rows of `REASSIGNED_DDL` for the new items of one prefix.

    `rows` holds those items and, with a null `item_id`, all the codes that were ever held under the prefix.
    """
    is_new = pc.field("item_id").is_valid()
    new, held = rows.filter(is_new).sort_by("item_id"), rows.filter(~is_new)
    codes = np.array(to_matrix(new["codes"]))
    codes[:, -1] = reassign(
        to_matrix(new["last_distances"]), to_matrix(held["codes"], codes.shape[1])[:, -1], codewords
    )
    return pa.table({"item_id": new["item_id"], "codes": to_lists(codes)})


def spell(spelling: Spelling, codes: pa.Array, collision_codes: pa.Array) -> pa.Array:
    positions = spelling.token_positions(to_matrix(codes, spelling.levels), collision_codes.to_numpy())
    tokens = pa.array(["", *spelling.vocabulary])
    return pc.binary_join_element_wise(*(tokens.take(place) for place in positions.T.astype(np.int32) + 1), "")
