"""Parsers of users' files. Each yields the same rows, so that a broken row costs that row alone."""
