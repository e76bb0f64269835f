import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sidmill.kinds.retriever import RETRIEVER
from sidmill.prompts import product_prompt, query_prompt
from sidmill.spelling import Spelling
from sidmill.training.folders import MANIFEST, manifest_bytes
from tests.support import spelled

COLOURS, THINGS = ["red", "green", "blue", "black"], ["kettle", "chair", "drill", "jacket"]


@pytest.fixture
def export(tmp_path):
    """Writes a retriever export of 16 items, whose codes are their thing and their colour."""

    def write(name="data", version="v1", without=(), unavailable=()):
        spelling = {"levels": 2, "codewords": 4}
        items = [
            {"item_id": f"{colour}-{thing}", "title": f"{colour} {thing}", "codes": [t, c], "collision_code": 0}
            | {"sid": spelled(Spelling(**spelling), [t, c], 0), "available": f"{colour}-{thing}" not in unavailable}
            for t, thing in enumerate(THINGS)
            for c, colour in enumerate(COLOURS)
            if f"{colour}-{thing}" not in without
        ]
        parts = {"sids/sids": items}
        for task, prompt in (("product2code", product_prompt), ("query2code", query_prompt)):
            parts[f"train/{task}"] = [
                {"prompt": prompt(i["title"], 99), "completion": i["sid"], "weight": 1.0} for i in items
            ]
        for stem, rows in parts.items():
            (tmp_path / name / stem).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.Table.from_pylist(rows), tmp_path / name / f"{stem}-00000.parquet")
        manifest = manifest_bytes(RETRIEVER.data, tokenizer_version=version, spelling=spelling, max_prompt_chars=99)
        (tmp_path / name / MANIFEST).write_bytes(manifest)
        return tmp_path / name

    return write
