"""Write the figures of docs/performance.md and the README from the file of results."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks import results
from benchmarks.results import Row

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
README = PAGE.parents[1] / "README.md"
BEGIN, END = "<!-- Written by benchmarks/report.py. -->", "<!-- End of what it writes. -->"
# Each engine's name and colour.
ENGINES = {
    "ohai": ("ohai", "#d1495b"),
    "mslite": ("MindSpore Lite", "#30638e"),
    "onnxruntime": ("ONNX Runtime", "#5fa8d3"),
    "openvino": ("OpenVINO", "#66a182"),
    "mnn": ("MNN", "#edae49"),
    "ncnn": ("ncnn", "#9a9a9a"),
}
LIBRARIES = {"numpy": "numpy", "torch": "PyTorch"}
HEADLINES = {
    "suite": "Seven networks at fixed shapes, against the fastest of five runtimes for each",
    "published": "Nine published models as applications call them, against ONNX Runtime",
}
PANELS = {"suite-1": "1 thread", "suite-2": "2 threads"}


def table(measures: dict[str, Any]) -> list[str]:
    rows = [("Measure", "Result"), ("---", "---")]
    for name, record in measures.items():
        rows += [Row(**row).cells() for row in record["rows"]]
        if "not_measured" in record:
            rows.append((f"`{name}`", f"not measured: {record['not_measured']}"))
    return [f"| {' | '.join(cells)} |" for cells in rows]


def headline(hardware: str, measures: dict[str, Any]) -> list[str]:
    """The first row of each of these measures is its geometric mean."""
    lines = ["| Speed, geometric mean | 1 thread | 2 threads |", "| --- | --- | --- |"]
    for name, title in HEADLINES.items():
        rows = [measures.get(f"{name}-{threads}", {}).get("rows") for threads in (1, 2)]
        figures = [Row(**row[0]).figure if row else "not measured" for row in rows]
        lines.append(f"| {' | '.join([title, *figures])} |")
    return [*lines, "", f"On {hardware}."]


def write_between_marks(page: Path, lines: list[str]) -> None:
    parts = re.fullmatch(f"(.*{re.escape(BEGIN)}).*({re.escape(END)}.*)", page.read_text(), re.S)
    if parts is None:
        raise SystemExit(f"{page} must have the lines {BEGIN} and {END}")
    page.write_text("\n\n".join([parts[1], "\n".join(lines), parts[2]]))


def circumstances(hardware: str, measures: dict[str, Any]) -> list[str]:
    names = {engine: name for engine, (name, _) in ENGINES.items()} | LIBRARIES
    contests = [contest for record in measures.values() for contest in record["contests"]]
    versions = {k: v["version"] for contest in contests for k, v in contest["results"].items()}
    engines = ", ".join(f"{name} {versions[key]}" for key, name in names.items() if key in versions)
    dates = ", ".join(sorted({record["date"] for record in measures.values()}))
    lines = [f"Measured on {dates}, on {hardware}.", f"{engines}."]
    absences: dict[tuple[str, str], dict[str, None]] = {}
    for contest in contests:
        for engine, reason in contest["left_out"].items():
            absences.setdefault((names[engine], reason), {})[contest["model"]] = None
    for (name, reason), models in absences.items():
        lines.append(f"{name} is left out of {', '.join(models)}: {reason}.")
    if "mslite" not in versions and PANELS.keys() & measures.keys():
        lines.append("MindSpore Lite is left out, and ohai's converter wrote the suite's files.")
    return lines


def draw(panels: dict[str, list[dict[str, Any]]], path: Path) -> None:
    figure = Figure(figsize=(10, 0.6 + 2.6 * len(panels)), layout="constrained")
    width, handles = 0.85 / len(ENGINES), {}
    for index, (title, contests) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(len(panels), 1, index)
        for position, contest in enumerate(contests):
            times = {k: v["least_seconds"] for k, v in contest["results"].items()}
            fastest_peer = min(seconds for engine, seconds in times.items() if engine != "ohai")
            for place, (engine, (name, colour)) in enumerate(ENGINES.items()):
                if engine in times:
                    centre = position + (place - (len(ENGINES) - 1) / 2) * width
                    speed = fastest_peer / times[engine]
                    handles[name] = axes.bar(centre, speed, width, color=colour)
            axes.bar_label(handles["ohai"], fmt="%.2f", fontsize=9)
        labels = [
            f"{contest['model']}\n{results.duration(contest['results']['ohai']['least_seconds'])}"
            for contest in contests
        ]
        axes.set_xticks(range(len(contests)), labels, fontsize=9)
        axes.set_title(f"{title}: speed against the fastest peer, and ohai's time", loc="left")
        axes.axhline(1, color="black", linewidth=0.6)
        axes.margins(x=0.01, y=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=6, frameon=False)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ohai"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=results.DEFAULT_PATH)
    parser.add_argument("--page", type=Path, default=PAGE, help="the chart is written beside it")
    arguments = parser.parse_args()
    if not arguments.results.exists():
        parser.error(f"{arguments.results} does not exist; run `make bench`")
    measured, page = results.load(arguments.results), arguments.page
    measures, lines = measured["measures"], []
    panels = {
        title: measures[name]["contests"]
        for name, title in PANELS.items()
        if name in measures and measures[name]["rows"]
    }
    if panels:
        chart = page.with_suffix(".svg")
        draw(panels, chart)
        lines += [f"![The speed of each engine on each model]({chart.name})", ""]
    lines += [*table(measures), "", *circumstances(measured["hardware"], measures)]
    write_between_marks(page, lines)
    if page == PAGE:
        write_between_marks(README, headline(measured["hardware"], measures))


if __name__ == "__main__":
    main()
