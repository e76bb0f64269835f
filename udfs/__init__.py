"""Arrow batch functions that run on executors."""
