"""The tables that every job appends to."""

from schemas.table import Column, Table

_RUN = [
    Column("run_id", "string", "A random id.", required=True),
    Column("job", "string", "The job, such as `ingest`.", required=True),
    Column("at", "timestamp", "The run's `--at`.", required=True),
]

RUNS = Table(
    name="runs",
    description="One row for each run of a job that got past its input checks.",
    made_by="sidmill run --catalog FILE",
    columns=[
        *_RUN,
        Column(
            "scope", "string", "The part of the job that ran, such as the table and source of `ingest`.", required=True
        ),
        Column("status", "string", "`done`, `skipped`, `refused` by a gate, or `failed`.", required=True),
        Column("finished_at", "timestamp", "When it ended, by the clock.", required=True),
        Column("seconds", "double", "How long it took.", required=True),
        Column("inputs", "string", "JSON: the Delta version of each table read.", required=True),
        Column("outputs", "string", "JSON: the Delta version of each table written.", required=True),
        Column("counts", "string", "JSON: the job's own figures.", required=True),
        Column("settings", "string", "JSON: the settings and options that shape the result.", required=True),
        Column(
            "fingerprint", "string", "A hash of the tables' versions, the settings and the job's logic.", required=True
        ),
        Column("message", "string", "Why it was refused or failed."),
    ],
    key=["run_id"],
    export_order=["finished_at"],
    undo="kept",
    lock_order=1,
)

QUALITY_RESULTS = Table(
    name="quality_results",
    description="One row for each check that a gate made.",
    made_by="sidmill run --catalog FILE",
    columns=[
        *_RUN,
        Column("table_name", "string", "The table that the gate guards.", required=True),
        Column("check_name", "string", "The check, as this reference lists it.", required=True),
        Column(
            "severity",
            "string",
            "A failed `critical` check stops the commit; a `warning` does not.",
            required=True,
        ),
        Column("passed", "boolean", "Whether the failures were within the check's tolerance.", required=True),
        Column(
            "rows_checked",
            "bigint",
            "How many rows were checked. For a merge, those are the changed ones.",
            required=True,
        ),
        Column("rows_failed", "bigint", "How many of them failed, also when the check passed.", required=True),
        Column(
            "examples",
            "array<string>",
            "JSON of up to five failing rows, if the check failed.",
            required=True,
        ),
    ],
    export_order=["at", "job", "table_name", "check_name"],
    undo="kept",
    lock_order=1,
)
