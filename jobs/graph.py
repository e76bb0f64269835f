"""Finds the declared jobs, and derives their order from the tables that they read and write."""

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from inspect import isfunction
from typing import Any

import jobs
from jobs.core.job import Job
from jobs.core.results import Outcome
from schemas import TABLES
from schemas.table import Table

# These hold no job, and are slow to import.
_NOT_SEARCHED = ("jobs.commands.", "jobs.report.")


@cache
def _declarations() -> list[Any]:
    names = (found.name for found in pkgutil.walk_packages(jobs.__path__, "jobs."))
    modules = [import_module(name) for name in names if not name.startswith(_NOT_SEARCHED)]
    values = (value for module in modules for value in vars(module).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Job) or _is_command(value)))


def _is_command(value: object) -> bool:
    return isfunction(value) and hasattr(value, "is_command")


def declared_tables() -> dict[str, Table]:
    """Return the tables of `schemas`, and any that a job declares in its own file."""
    written = (table for job in _declarations() if isinstance(job, Job) for table in job.writes)
    return TABLES | {table.name: table for table in written}


def scheduled_jobs() -> list[Job]:
    """Return the jobs that have a cadence. Each comes after those whose tables it reads, and else in table order."""
    tables = list(declared_tables().values())
    waiting = [job for job in _declarations() if isinstance(job, Job) and job.cadence]
    waiting.sort(key=lambda job: (not job.reads, tables.index(job.writes[-1])))
    ordered = []
    while waiting:
        unwritten = {table for job in waiting for table in job.writes}
        first = next((job for job in waiting if unwritten.isdisjoint(job.inputs)), None)
        if first is None:
            raise ValueError(f"These jobs wait for each other's tables: {', '.join(job.key for job in waiting)}.")
        ordered.append(first)
        waiting.remove(first)
    return ordered


def following_jobs(tables: Iterable[Table] | None = None) -> list[Job]:
    """Return the jobs that `run` keeps up to date. With `tables`, return only those that can follow from them."""
    known, found = set(declared_tables().values() if tables is None else tables), []
    for job in scheduled_jobs():
        if job.reads and known.issuperset(job.reads):
            known.update(job.writes)
            found.append(job)
    return found


def job_commands() -> dict[str, Callable[..., Outcome]]:
    """Return the function behind each job's command, in the order in which they run."""
    commands: dict[str, Callable[..., Outcome]] = {job.name: job for job in scheduled_jobs()}
    commands |= {job.name: job for job in _declarations() if isinstance(job, Job) and job.name not in commands}
    return commands | {each.__name__.replace("_", "-"): each for each in _declarations() if not isinstance(each, Job)}
