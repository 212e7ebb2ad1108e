import sysconfig
from pathlib import Path

import pytest
from helpers import c_models


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    c_models.write_all(folder)
    (folder / "libpython").write_text(str(Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))))
    return folder


@pytest.fixture
def workdir(models, tmp_path):
    """A folder that a test may write to, with links to the models."""
    for entry in models.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    return tmp_path
