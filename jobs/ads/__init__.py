"""The `intents` and `ad-index` jobs."""
