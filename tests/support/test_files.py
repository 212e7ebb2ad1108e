import errno
import os
import signal

import pytest
from helpers.processes import in_child

from ohai.errors import FileError
from ohai.support.files import drafting, read_text, write_atomically


@pytest.fixture(params=["unnamed drafts", "named drafts"])
def path(request, tmp_path, monkeypatch):
    """A file that exists, on a file system with O_TMPFILE or without."""
    real = os.open

    def without_unnamed_files(name, flags, *more, **options):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "not supported")
        return real(name, flags, *more, **options)

    if request.param == "named drafts":
        monkeypatch.setattr(os, "open", without_unnamed_files)
    (tmp_path / "file").write_bytes(b"old")
    return tmp_path / "file"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444, 0o755])
def test_a_replaced_file_keeps_its_mode_and_owner(path, mode):
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(mode)
    write_atomically(path, b"new")
    status = path.stat()
    assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (mode, *owner)
    assert path.read_bytes() == b"new"


def test_a_new_file_gets_the_mode_asked_for(path):
    write_atomically(path.with_name("new"), b"", mode=0o600)
    assert path.with_name("new").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_the_next_writer_removes_what_a_killed_one_left(path, step):
    def write_and_die():
        setattr(os, step, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        write_atomically(path, b"new")

    assert in_child(write_and_die) == -signal.SIGKILL
    assert path.read_bytes() == b"old"
    write_atomically(path.with_name("other"), b"")
    assert sorted(os.listdir(path.parent)) == ["file", "other"]


def test_a_living_writer_is_left_alone(path):
    with drafting(path) as draft:
        draft.write(b"new")
        write_atomically(path.with_name("other"), b"")
        draft.commit()
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_text(tmp_path, encoding):
    (tmp_path / "text").write_bytes("café\r\n猫\r狗\n".encode(encoding))
    assert read_text(tmp_path / "text") == "café\n猫\n狗\n"


@pytest.mark.parametrize("content", ["猫\n狗".encode("gbk"), "café\n".encode("cp1252")])
def test_text_in_a_legacy_encoding_is_refused(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(FileError, match="save it as UTF-8"):
        read_text(tmp_path / "text")
