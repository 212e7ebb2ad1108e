import itertools

import pytest
from helpers.simulation import NAME

from ohai.devices import find_device


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    """Configures a new simulated device with the given keys, and returns it."""
    numbers = itertools.count()

    def configure(**settings):
        path = tmp_path / f"device{next(numbers)}.ini"
        lines = [f"{key} = {value}" for key, value in ({"name": NAME} | settings).items()]
        path.write_text("\n".join(["[device]", *lines]))
        monkeypatch.setenv("OHAI_SIM_DEVICE", str(path))
        return find_device(settings.get("name", NAME))

    return configure
