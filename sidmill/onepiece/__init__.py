"""OnePiece: one Transformer over a request's context, for retrieval and for ranking."""
