"""Time each hot path beside its peer, and the jobs at scale.

    python -m benchmarks.speed DATA [PART ...] [--work DIR] [--repeats N]

The parts on millions of rows, which are scale and ads_scale, run only by name. With --work, a later call goes
on from the runs that the folder holds.
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.speed.timing import Bench
from sidmill.hub import quiet_hugging_face

USUAL_PARTS = ("embed", "label", "decode", "linkers", "reruns", "loaders")
LARGE_PARTS = ("scale", "ads_scale")
PARTS = USUAL_PARTS + LARGE_PARTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds homedepot, pricerunner and barcodes")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="of each run that takes under ten minutes")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Choose from {', '.join(PARTS)}.")
    if missing := [name for name in ("homedepot", "pricerunner", "barcodes") if not (arguments.data / name).is_dir()]:
        parser.error(f"{arguments.data} lacks {', '.join(missing)}.")
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more.")

    quiet_hugging_face()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data.resolve(), (arguments.work or Path(scratch)).resolve(), arguments.repeats)
        for part in arguments.parts or USUAL_PARTS:
            import_module(f"benchmarks.speed.{part}").measure(bench)


if __name__ == "__main__":
    main()
