import pyarrow as pa

from sidmill.spelling import Spelling
from sidmill.tokenizers import Tokenizer
from udfs.arrays import to_lists, to_matrix


def quantize(tokenizer: Tokenizer, embeddings: pa.Array) -> pa.Array:
    return to_lists(tokenizer.codes(to_matrix(embeddings)))


def spell(spelling: Spelling, codes: pa.Array, collision_codes: pa.Array) -> pa.Array:
    return pa.array(map(spelling.spell, to_matrix(codes).tolist(), collision_codes.to_pylist()), pa.string())
