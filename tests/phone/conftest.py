import contextlib
import os

import pytest

from tools.phone.runtime import Runtime


@pytest.fixture(scope="session")
def real():
    if not os.environ.get("MSLITE_PYTHON"):
        pytest.skip("set MSLITE_PYTHON to an interpreter that has mindspore-lite 2.0.0")
    with contextlib.closing(Runtime(os.environ["MSLITE_PYTHON"])) as runtime:
        yield runtime
