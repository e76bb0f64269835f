"""Runs work in a new process, takes medians, and prints ratios."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

# Figures are a run's measurements by name. They always include `seconds`.
Figures = dict[str, float]
LONG_RUN_SECONDS = 600
_CALL = """
import importlib, json, sys
module, function, arguments = json.loads(sys.argv[1])
print(json.dumps(getattr(importlib.import_module(module), function)(*arguments)))
"""


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    repeats: int

    def medians(self, name: str, run: Callable[[], Figures]) -> Figures:
        """Return each figure's median over the runs of this name, and the number of `runs`.

        The runs that the work folder holds are reused, and those that it lacks are made first.
        """
        path = self.work / "runs" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        runs = json.loads(path.read_text()) if path.exists() else []
        while len(runs) < self.repeats and not (runs and runs[0]["seconds"] > LONG_RUN_SECONDS):
            runs.append(run())
            path.write_text(json.dumps(runs))
            print(f"  {name}: {', '.join(f'{k} {v:,.6g}' for k, v in runs[-1].items())}", file=sys.stderr, flush=True)
        return {figure: statistics.median(each[figure] for each in runs) for figure in runs[0]} | {"runs": len(runs)}

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """Return the path of a file or folder in the work folder, which `make` builds once and untimed."""
        path, marker = self.work / name, self.work / f"{name}.done"
        if not marker.exists():
            self.work.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            marker.touch()
        return path

    def fresh(self, name: str, copy_of: Path | None = None) -> Path:
        """Return a path for a warehouse that a run will change. The path is cleared, or holds a copy of `copy_of`."""
        shutil.rmtree(path := self.work / name, ignore_errors=True)
        return shutil.copytree(copy_of, path) if copy_of else path


def call(function: Callable[..., Figures | None], *arguments: Any) -> Figures:
    """Run a function in a new process, and return the process's figures updated with the function's own.

    Paths among the arguments arrive as text.
    """
    described = json.dumps([function.__module__, function.__name__, arguments], default=str)
    figures, printed = _watched([sys.executable, "-c", _CALL, described])
    return figures | (json.loads(printed.splitlines()[-1]) or {})


def sidmill(*arguments: object) -> Figures:
    """Run a whole command as a scheduler would start it, and return its time and peak memory."""
    return _watched([sys.executable, "-m", "jobs.submit", *map(str, arguments)])[0]


def show(what: str, ratio: float, method: str, *, at_least: float | None = None, at_most: float | None = None) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f" (target {at_least:g} or more: {'met' if ratio >= at_least else 'MISSED'})"
    if at_most is not None:
        verdict = f" (target {at_most:g} or less: {'met' if ratio <= at_most else 'MISSED'})"
    print(f"{what}: {ratio:.4g}{verdict}\n    {method}", flush=True)


def took(figures: Figures) -> str:
    runs = f"median of {figures['runs']}" if figures["runs"] > 1 else "one run"
    return f"{figures['seconds']:,.1f} s ({runs})"


def _watched(command: Sequence[str]) -> tuple[Figures, str]:
    """Run a command, and return its time, the peak resident sizes of it and of its JVM, and what it printed."""
    peaks = {"python_gb": 0.0, "jvm_gb": 0.0}
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        started, jvms = time.monotonic(), []
        process = psutil.Popen(command, stdout=printed, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                jvms = jvms or [child for child in process.children() if child.name() == "java"]
                for name, watched in zip(peaks, [process, *jvms], strict=False):
                    peaks[name] = max(peaks[name], watched.memory_info().rss / 1e9)
            time.sleep(0.05)
        seconds = time.monotonic() - started
        psutil.wait_procs(jvms, timeout=30)
        printed.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{errors.read()[-6000:]}")
        return {"seconds": seconds, **peaks}, printed.read()
