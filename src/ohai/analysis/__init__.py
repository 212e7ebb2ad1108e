"""Questions about a model file: what is in it, does it agree with another, will a phone run it."""

from ohai.analysis.comparison import Comparison, compare
from ohai.analysis.picture import draw
from ohai.analysis.summary import Summary, summarize
from ohai.phone import Finding, Severity, check

__all__ = [
    "Comparison",
    "Finding",
    "Severity",
    "Summary",
    "check",
    "compare",
    "draw",
    "summarize",
]
