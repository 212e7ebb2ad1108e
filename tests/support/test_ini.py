import pytest

from ohai.errors import ConfigError
from ohai.support.ini import parse_ini, read_ini

CASES = {
    "trimmed and split at the first sign": (" [ s ] \n  k = a=b \n", {"s": {"k": "a=b"}}),
    "skipped lines": ("k=early\n[s]\n# k=1\nk=\nno sign\n", {"s": {}}),
    "the first key wins": ("[s]\nk=1\nk=2", {"s": {"k": "1"}}),
    "the first section wins": ("[s]\nk=1\n[t]\n[s]\nj=2", {"s": {"k": "1"}, "t": {}}),
}


@pytest.mark.parametrize(("text", "sections"), CASES.values(), ids=list(CASES))
def test_syntax(text, sections):
    assert parse_ini(text) == sections


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "a.cfg").write_bytes("[s]\r\nkey=\N{SNOWMAN}\r\n".encode(encoding))
    assert read_ini(tmp_path / "a.cfg") == {"s": {"key": "\N{SNOWMAN}"}}


def test_too_many_entries():
    assert parse_ini("[s]\n" + "k=1\n" * 99_999) == {"s": {"k": "1"}}
    with pytest.raises(ConfigError, match="fewer than 100000"):
        parse_ini("[s]\n" + "k=1\n" * 100_000)
