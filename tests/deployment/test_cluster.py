"""A standalone master with two workers, on the built wheel."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from huggingface_hub import snapshot_download

from jobs.clusters import clusters
from jobs.core.options import RunOptions
from jobs.sids import sids
from tests.services import delta_rows, kill, listens, running, set_options, small_spark, wait_for
from tests.support import ENCODER, LANGUAGE_MODEL, day, free_port

pytestmark = pytest.mark.slow
MODEL_FILES = ["*.json", "*.txt", "model.safetensors"]
WHICH_GPU = """
import json
from pyspark import SparkContext, TaskContext
from udfs.devices import use_assigned_gpu
tasks = SparkContext().parallelize(range(8), 8)
pairs = tasks.map(lambda _: (TaskContext.get().resources()["gpu"].addresses[0], use_assigned_gpu())).collect()
print("GPUS", json.dumps(pairs))
"""


@contextmanager
def standalone(bin_folder, home):
    """The start of a spark-submit command, its environment, and the workers. Their GPUs are not real."""
    port, daemon = free_port(), [bin_folder / "spark-class"]
    env = os.environ | {"PATH": f"{bin_folder}{os.pathsep}{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
    env |= {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false", "SPARK_DAEMON_MEMORY": "256m"}
    place = ["--host", "127.0.0.1", "--webui-port", "0"]
    with ExitStack() as processes:
        master = [*daemon, "org.apache.spark.deploy.master.Master", *place, "--port", str(port)]
        processes.enter_context(running(master, home / "master.log", env=env, cwd=home))
        wait_for(lambda: listens(port), 60)
        workers = []
        for n in range(2):
            resources = home / f"resources-{n}.json"
            gpu = {"id": {"componentName": "spark.worker", "resourceName": "gpu"}, "addresses": [str(n + 2)]}
            resources.write_text(json.dumps([gpu]))
            own = {
                "SPARK_WORKER_OPTS": f"-Dspark.worker.resource.gpu.amount=1 -Dspark.worker.resourcesFile={resources}"
            }
            worker = [*daemon, "org.apache.spark.deploy.worker.Worker", *place, "--cores", "1", "--memory", "2g"]
            worker += ["--work-dir", home / f"work-{n}", f"spark://127.0.0.1:{port}"]
            workers.append(processes.enter_context(running(worker, home / f"worker-{n}.log", env=env | own, cwd=home)))
        wait_for(lambda: (home / "master.log").read_text().count("Registering worker") == 2, 60)
        properties = [
            *small_spark(),
            *("spark.driver.host=127.0.0.1", "spark.ui.enabled=false", "spark.databricks.delta.snapshotPartitions=1"),
            "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1",
            f"spark.pyspark.python={bin_folder}/python",
        ]
        submit = [bin_folder / "spark-submit", "--master", f"spark://127.0.0.1:{port}"]
        yield [*submit, *(word for each in properties for word in ("--conf", each))], env, workers


def test_a_cluster_that_loses_a_worker_gives_the_ids_of_a_local_run(installed, market, spark, tmp_path):
    def installed_path(what):
        return subprocess.run([installed / "sidmill", "paths", what], capture_output=True, text=True).stdout.strip()

    models = {
        f"{section}.model": snapshot_download(name, allow_patterns=MODEL_FILES, local_dir=tmp_path / section)
        for section, name in (("embed", ENCODER), ("labeler", LANGUAGE_MODEL))
    }
    settings = set_options([*(f"{key}={folder}" for key, folder in models.items()), "tokenizer.kind=rq-kmeans"])
    warehouse, log = tmp_path / "warehouse", tmp_path / "driver.log"
    job = ["run", "--catalog", market / "catalog.csv", "--ads", market / "ads.csv", "--at", day(5).isoformat()]
    (tmp_path / "which_gpu.py").write_text(WHICH_GPU)

    with standalone(installed, tmp_path) as (submit, env, workers):
        gpus = [word for scope in ("executor", "task") for word in ("--conf", f"spark.{scope}.resource.gpu.amount=1")]
        said = subprocess.run([*submit, *gpus, "which_gpu.py"], env=env, cwd=tmp_path, capture_output=True, text=True)
        (found,) = [line for line in said.stdout.splitlines() if line.startswith("GPUS")]
        assert set(map(tuple, json.loads(found.removeprefix("GPUS")))) <= {("2", 2), ("3", 3)}

        command = [*submit, "--jars", installed_path("jars"), installed_path("submit"), *job, *settings]
        with running(command, log, env=env, cwd=tmp_path) as driver:
            wait_for(lambda: "clusters: scoring" in log.read_text() or driver.poll() is not None, 600)
            kill(workers[0])
            assert driver.wait(1200) == 0, log.read_text()[-4000:]
    assert "Lost executor" in log.read_text()
    assert len(list(tmp_path.glob("work-1/*/*/model-*/model.safetensors"))) == 2
    (published,) = delta_rows(warehouse, "ad_index_hours")
    assert published["indexed_ads"] == published["live_ads"] > 0

    local = RunOptions(tmp_path / "local", day(5))
    for name in ("items", "item_embeddings", "tokenizers", "models"):
        shutil.copytree(warehouse / name, tmp_path / "local" / name)
    clusters(spark, local)
    sids(spark, local)
    for table in ("product_clusters", "item_sids"):
        assert delta_rows(warehouse, table) == delta_rows(local.warehouse, table)
