"""The decoder, through each engine's Python API, which resizes to the arrays that it is given."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.engines import Loaded, Session
from benchmarks.engines.peers import onnxruntime_session

if TYPE_CHECKING:
    from benchmarks.engines import Array, Feeds

_POSITIONS = 1024


def _generation(predict: Callable[[Feeds], list[Array]], first: Feeds, grows: bool) -> Session:
    """If it `grows`, each step takes the caches of the last, and so has shapes that are new."""
    feeds = dict(first)
    outputs: list[Array] = []
    caches = [name for name, array in first.items() if array.ndim == 4]

    def step() -> None:
        outputs[:] = predict(feeds)
        if grows:
            feeds.update(zip(caches, outputs[1:]))
            feeds["position"] = (feeds["position"] + 1) % _POSITIONS

    return Session(step, lambda: outputs[0])


def ohai_stepping(path: Path, grows: bool = False) -> Loaded:
    import ohai

    def build(feeds: Feeds, threads: int) -> Session:
        model = ohai.Model(path, threads)
        return _generation(lambda arrays: model.predict(**arrays), feeds, grows)

    return Loaded(ohai.__version__, build)


def ohai_generating(path: Path) -> Loaded:
    return ohai_stepping(path, grows=True)


def onnxruntime_generating(path: Path) -> Loaded:
    import onnxruntime

    def build(feeds: Feeds, threads: int) -> Session:
        session = onnxruntime_session(path, threads)
        return _generation(lambda arrays: session.run(None, arrays), feeds, grows=True)

    return Loaded(onnxruntime.__version__, build)
