"""Decide which offers are the same product. Plain NumPy and Arrow, with no Spark."""
