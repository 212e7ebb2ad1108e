"""Take measures, and merge them into the file of results."""

from __future__ import annotations

import argparse
import datetime
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks import results
from benchmarks.contest import ROOT, Failure
from benchmarks.measures import MEASURES
from benchmarks.measures.bench import Bench, Unavailable
from benchmarks.models.store import Store
from ohai.cpu.kernels import chosen_instruction_set


def _interpreter(name: str) -> str:
    """Absolute, but not resolved: a virtual environment's is a link."""
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name!r} is not a program")
    return os.path.abspath(path)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="MEASURE", help=f"of {', '.join(MEASURES)}; all by default")
    add("--models", type=Path, default=ROOT / "build/bench/models", help="where they are cached")
    add("--peers-python", type=_interpreter, default=sys.executable, help="has the peers")
    add("--mslite-python", type=_interpreter, help="has MindSpore Lite")
    add("--rounds", type=int, default=7, help="turns for each engine")
    add("--results", type=Path, default=results.DEFAULT_PATH)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in MEASURES]:
        parser.error(f"no measure is called {unknown[0]!r}; there are {', '.join(MEASURES)}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {arguments.rounds}")
    if not arguments.results.parent.is_dir():
        parser.error(f"the folder of {arguments.results} does not exist")
    return arguments


def main() -> int:
    arguments = _arguments()
    store = Store(arguments.models.resolve(), arguments.mslite_python)
    machine = results.hardware(chosen_instruction_set().name)
    print(f"{machine}; the load is {os.getloadavg()[0]:.1f}", flush=True)
    status = 0
    for name in arguments.names or MEASURES:
        bench = Bench(store, arguments.peers_python, arguments.mslite_python, arguments.rounds)
        record: dict[str, Any] = {"date": str(datetime.date.today()), "rows": []}
        try:
            for row in MEASURES[name](bench):
                print(" | ".join(row.cells()), flush=True)
                record["rows"].append(row._asdict())
        except (Failure, Unavailable) as error:
            print(f"{name} is not measured: {error}", file=sys.stderr)
            record["not_measured"] = str(error)
            status |= isinstance(error, Failure)
        record["contests"] = bench.contests
        results.merge(arguments.results, machine, name, record, list(MEASURES))
    return status


if __name__ == "__main__":
    sys.exit(main())
