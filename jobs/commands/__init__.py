"""The commands. Each imports Spark only once it runs, so that `--help` and usage errors are quick."""
