"""Runs models on the real MindSpore Lite, and reports every disagreement with `ohai check`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import ohai
from tools.phone.campaign import Outcome, try_case
from tools.phone.cases import file_case, random_case
from tools.phone.runtime import Runtime


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.phone", description=__doc__)
    add = parser.add_argument
    add("python", help="an interpreter that has mindspore-lite 2.0.0")
    add("models", nargs="*", type=Path, help=".ms files, or models to convert")
    add("--count", type=int, help="how many random graphs (default: 500, or none beside models)")
    add("--first", type=int, default=0, help="the first one's seed, which decides all about it")
    add("--threads", type=int, default=1, help="MindSpore Lite's (default: %(default)s)")
    add("--work", type=Path, default=Path("build/phone"), help="for the models that are reported")
    options = parser.parse_args()
    count = (0 if options.models else 500) if options.count is None else options.count
    seeds = range(options.first, options.first + count)
    makers = {str(path): functools.partial(file_case, path) for path in options.models}
    makers |= {f"seed {seed}": functools.partial(random_case, seed) for seed in seeds}

    options.work.mkdir(parents=True, exist_ok=True)
    outcomes: Counter[Outcome] = Counter()
    with contextlib.closing(Runtime(options.python, options.threads)) as runtime:
        for name, make in makers.items():
            try:
                case = make()
                outcome, remarks = try_case(runtime, case)
            except ohai.Error as error:
                print(f"{name}: skipped, as ohai refuses it: {error}", flush=True)
                continue
            outcomes[outcome] += 1
            if outcome != Outcome.RUNS:
                print(f"{name}: {outcome.value}", *remarks, sep="\n    ", flush=True)
                stem = options.work / "-".join(Path(name).parts[-2:]).replace(" ", "-")
                Path(f"{stem}.ms").write_bytes(case.content)
                np.savez(f"{stem}.npz", *(x for sample in case.samples for x in sample))
    for outcome in Outcome:
        print(f"{outcomes[outcome]:6} {outcome.value}")
    return int(outcomes.total() > outcomes[Outcome.RUNS] + outcomes[Outcome.REFUSED])


if __name__ == "__main__":
    sys.exit(main())
