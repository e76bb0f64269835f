"""Trains one causal retriever, and prints its recall and how the estimate of memory compares with the process's peak.

    python -m benchmarks.causal EXPORT [SETTING=VALUE ...]

The settings are those of `retriever`. The model is scored alone, with ten beams, on the test queries.
"""

import argparse
import logging
import resource
import tempfile
import time
from statistics import fmean

import peft  # noqa: F401, since its import is no part of what training allocates
import torch

from sidmill.devices import resident_bytes
from sidmill.evaluation.metrics import score_ranking
from sidmill.evaluation.queries import JudgedQueries
from sidmill.kinds.retriever import RETRIEVER, RetrieverSettings
from sidmill.retriever.catalog import Source
from sidmill.retriever.causal_training import CausalTraining
from sidmill.training.folders import Folder
from sidmill.training.loop import Trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export")
    parser.add_argument("settings", nargs="*", metavar="SETTING=VALUE")
    parser.add_argument("--queries", type=int, default=2_000)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sidmill").setLevel(logging.INFO)
    settings = RetrieverSettings.model_validate(dict(each.split("=", 1) for each in arguments.settings))
    source = Source(Folder.open(arguments.export, RETRIEVER.data))
    held_out = JudgedQueries.of(source.labels("test")).sample(arguments.queries)

    before, started = resident_bytes(), time.process_time()
    torch.manual_seed(settings.seed)
    with tempfile.TemporaryDirectory() as out:
        trainer = Trainer(out, settings, data=None, init_from=None)
        training = CausalTraining(source, None, settings, trainer)
        trainer.fit(training.network, training.optimizers, training.batches, training.steps, passes=training.passes)
    peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1_024 - before) / 1e9
    print(f"{training.steps:,} steps in {time.process_time() - started:,.0f} core-seconds")
    print(f"estimated {trainer.first_figures['estimated_gb']:.2f} GB, and the process grew by {peak:.2f}", flush=True)

    training.finish()
    found = zip(training.decode(held_out.queries, 10), held_out.gains, strict=True)
    recall = fmean(score_ranking(rows.tolist(), gains)["recall@10"] for (rows, _), gains in found)
    print(f"Recall@10 {recall:.3f} on {len(held_out.queries):,} queries")


if __name__ == "__main__":
    main()
