"""Decide which offers are the same product. This package uses plain NumPy and Arrow, and no Spark."""
