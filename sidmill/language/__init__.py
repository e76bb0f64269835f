"""Causal language models: loading, building and constrained decoding."""
