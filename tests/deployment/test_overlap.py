"""The daily DAG's jobs, with those of the other two DAGs in between."""

import pytest

from jobs.ingest import ingest
from jobs.sids import sids
from jobs.tokenizer import tokenizer
from jobs.training_sets import EXPORTS
from jobs.training_tables import training_tables
from schemas.training import TRAIN_QUERY2CODE
from sidmill.errors import NotReadyError
from tests.jobs.test_sids import CROWDED, TITLES, stock
from tests.support import hour, stored, write_csv


@pytest.mark.slow
def test_later_events_and_a_candidate_stop_neither_the_tables_nor_their_export(spark, options, tmp_path):
    daily = options(hour(24), *CROWDED)
    stock(spark, daily, {str(n): title for n, title in enumerate(TITLES)})
    tokenizer(spark, daily)
    sids(spark, daily)

    clicks = {"hose": hour(23), "chair": hour(25)}
    log = [{"time": at.isoformat(), "type": "click", "query": query, "item_id": 0} for query, at in clicks.items()]
    ingest(spark, options(hour(26)), events=write_csv(tmp_path / "log.csv", log))
    training_tables(spark, daily)
    assert [row["query"] for row in stored(spark, daily, TRAIN_QUERY2CODE)] == ["hose"]

    tokenizer(spark, options(hour(36), *CROWDED, "tokenizer.levels=3"), retrain=True)
    assert EXPORTS["retriever"](spark, daily, tmp_path / "data")["sids"] == len(TITLES)

    tokenizer(spark, options(hour(37)), promote="newest")
    with pytest.raises(NotReadyError, match="older than their inputs"):
        EXPORTS["retriever"](spark, daily, tmp_path / "data")
