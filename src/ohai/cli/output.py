"""Everything that the commands print. Text from a model is never markup or a terminal escape."""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from rich.cells import cell_len

from ohai.support.text import printable

# Called with the name of a stage, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]


def prepare_streams() -> None:
    """A name that the locale cannot spell is escaped, instead of ending the command."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def discard_stdout() -> None:
    """After a failed write, which Python would otherwise try and report again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(line: str = "") -> None:
    print(printable(line))


def complain(line: str) -> None:
    sys.stdout.flush()  # Keeps the order of the lines where both streams go to one file.
    print(printable(line), file=sys.stderr)


def warn(message: str) -> None:
    complain(f"ohai: warning: {message}")


def error(message: str) -> None:
    complain(f"ohai: {message}")


def as_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[int] = ()
) -> None:
    """A blank line and the table. `right` are the columns to align right. Piped, no row wraps."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    print()
    if sys.stdout.isatty():
        _rich_table(headings, cells, right)
        return
    widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]
    for row in (headings, *cells):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (gaps[k] + cell if k in right else cell + gaps[k] for k, cell in enumerate(row))
        print("  ".join(padded).rstrip())


def _rich_table(headings: Sequence[str], rows: list[list[str]], right: Collection[int]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        grid.add_column(
            Text(heading), justify="right" if index in right else "left", overflow="fold"
        )
    for row in rows:
        grid.add_row(*map(Text, row))
    Console().print(grid)


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """A bar on stderr while the work lasts, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True, markup=False, emoji=False, highlight=False)
    with rich.progress.Progress(
        console=console, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=None)

        def report(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total)

        yield report


def count(number: float, unit: str = "", step: int = 1000) -> str:
    """Three or four digits and a prefix: 11.7 M."""
    prefixes = ["", "K", "M", "G", "T"] if step == 1000 else ["", "Ki", "Mi", "Gi", "Ti"]
    power = 0
    while number >= step and power < len(prefixes) - 1:
        number, power = number / step, power + 1
    return f"{number:.{1 if power else 0}f} {prefixes[power]}{unit}".rstrip()


def size(nbytes: int) -> str:
    return count(nbytes, "B", 1024)
