"""The page on adding an operator quotes the code, and names files, as they are now."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/adding-an-operator.md").read_text()


def test_every_path_exists():
    paths = re.findall(r"`([\w/.]+/[\w.]*)`", PAGE)
    folders = ROOT, ROOT / "src/ohai", ROOT / "tests"
    assert paths
    assert [path for path in paths if not any((top / path).exists() for top in folders)] == []


def test_every_example_is_in_the_source():
    files = ("softmax.py", "activation.py")
    source = "".join(path.read_text() for name in files for path in (ROOT / "src").rglob(name))
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    pieces = [piece for example in examples for piece in re.split(r" *\.\.\.\n", example)]
    assert pieces
    assert [piece for piece in pieces if piece not in source] == []
