"""The least work that a job can do. This module stands alone, so that its process imports nothing else."""

from jobs.core.session import start_spark


def read_one_table(path: str) -> None:
    start_spark().read.format("delta").load(path).write.format("noop").mode("overwrite").save()
