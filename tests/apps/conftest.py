import os

import pytest


@pytest.fixture(scope="session")
def rawfile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app") / "rawfile"
    (folder / "模型" / "empty").mkdir(parents=True)
    (folder / "letters.txt").write_text("abcdef")
    (folder / "模型" / "é.txt").write_text("accent")
    (folder / "模型" / "a..b").touch()
    neighbour = folder.with_name("rawfile-other")
    neighbour.mkdir()
    (neighbour / "secret").touch()
    (folder / "link-out").symlink_to(neighbour)
    (folder / "link-within").symlink_to("letters.txt")
    os.mkfifo(folder / "pipe")
    return folder
