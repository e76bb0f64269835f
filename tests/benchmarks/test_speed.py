from benchmarks.speed.decode import time_steps
from benchmarks.speed.timing import LONG_RUN_SECONDS, Bench


def test_a_decoding_step_keeps_the_beams_that_transformers_keeps():
    # It raises at the first level where they differ.
    assert time_steps(5_000, 10)["seconds"] > 0


def test_a_later_call_adds_only_the_runs_that_are_missing(tmp_path):
    seconds = iter([9, 1, 4, LONG_RUN_SECONDS + 1])

    def median(name, repeats):
        return Bench(tmp_path, tmp_path, repeats).medians(name, lambda: {"seconds": next(seconds)})

    assert median("short", 1) == {"seconds": 9, "runs": 1}
    assert median("short", 3) == {"seconds": 4, "runs": 3}
    assert median("long", 3)["runs"] == 1
