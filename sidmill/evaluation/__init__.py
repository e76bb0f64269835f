"""Scores a retriever beside its baselines."""
