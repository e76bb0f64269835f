"""Typed settings with their defaults, and YAML profiles."""
