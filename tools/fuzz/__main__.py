"""Mutates models, then builds and runs each under caps on memory and time."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from random import Random

from tools.fuzz import campaign, seeds


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.fuzz", description=__doc__)
    add = parser.add_argument
    add("folders", nargs="*", type=Path, help="more seeds: every .ms file under these")
    add("--count", type=int, default=10_000, help="how many mutants (default: %(default)s)")
    add("--first", type=int, default=0, help="the first one's number, which decides all about it")
    add("--work", type=Path, default=Path("build/fuzz"), help="for the journal and the findings")
    add("--resume", action="store_true", help="go on from the end of the journal")
    add("--no-sanitizers", action="store_true", help="use the kernels as they are built")
    options = parser.parse_args()
    for folder in options.folders:
        if not any(folder.rglob("*.ms")):
            parser.error(f"there is no .ms file under {folder}")

    work: Path = options.work.resolve()
    journal = work / "journal.tsv"
    folders = [work / "seeds", *(folder.resolve() for folder in options.folders)]
    seeds.write_own(folders[0])
    if not options.resume:
        journal.unlink(missing_ok=True)
    environment = {} if options.no_sanitizers else campaign.sanitized(work)
    numbers = range(options.first, options.first + options.count)
    entries = campaign.run(journal, numbers, folders, environment)

    print(campaign.summary(entries))
    findings, sources = [entry for entry in entries if entry.is_finding], seeds.Seeds(folders)
    for entry in findings:
        random = Random(entry.number)
        (work / f"{entry.number}.ms").write_bytes(sources.draw(random).mutant(random))
    print(f"{len(findings)} findings" + (f", saved in {work}" if findings else ""))
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
