"""The generative retriever: a causal model that answers a query with SIDs."""
