"""The `clusters` job: from `items` to `product_clusters`."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from jobs.core.changes import Replace
from jobs.core.job import Counts, Job, Outcome
from jobs.core.options import RunOptions
from jobs.core.run import Run
from schemas.clusters import PRODUCT_CLUSTERS
from schemas.inputs import ITEMS

JOB = Job(name="clusters", reads=[ITEMS], writes=[PRODUCT_CLUSTERS], sections=["clusters"])


def clusters(spark: SparkSession, options: RunOptions) -> Outcome:
    """Group offers with one title. The summary of `run` reads the counts `offers` and `clusters`."""
    return JOB.run(spark, options, _cluster)


def _cluster(run: Run) -> Counts:
    by_title = run.read(ITEMS).select("item_id", F.substring(F.sha2(F.lower("title"), 256), 1, 16).alias("cluster_id"))
    (offers,) = run.publish(Replace(PRODUCT_CLUSTERS, by_title))
    return {"offers": offers, "clusters": run.read(PRODUCT_CLUSTERS).select("cluster_id").distinct().count()}
