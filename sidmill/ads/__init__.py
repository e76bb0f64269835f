"""The intent-abstract ad index: labelling ads, and retrieving them by their keys."""
