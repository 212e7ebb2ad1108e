import pytest

from ohai.errors import ConfigError
from ohai.support.ini import parse_ini, read_ini

CASES = {
    "trimmed and split at the first sign": (" [ s ] \n  k = a=b \n", {"s": {"k": "a=b"}}),
    "skipped lines": ("k=early\n[s]\n# k=1\nk=\nno sign\n", {"s": {}}),
    "comments": ("[S] # a\n; k=0\nk=a#1  # checked\nj= # b", {"s": {"k": "a#1", "j": ""}}),
    "quotes": (
        "[s]\nk=\"a # b\" # c\nj='a';'b'\ni=it's",
        {"s": {"k": "a # b", "j": "a;b", "i": "it's"}},
    ),
    "a list is no comment": ("[s]\nk=a ; b", {"s": {"k": "a ; b"}}),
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


def test_only_a_comment_may_be_in_a_legacy_encoding(tmp_path):
    (tmp_path / "a.cfg").write_text("# 模型\n[s]\nk=1 # 输入", "gbk")
    assert read_ini(tmp_path / "a.cfg") == {"s": {"k": "1"}}
    (tmp_path / "a.cfg").write_text("[s]\nk=输入", "gbk")
    with pytest.raises(ConfigError, match=r"line 2 .* save the file as UTF-8"):
        read_ini(tmp_path / "a.cfg")


def test_too_many_entries():
    assert parse_ini("[s]\n" + "k=1\n" * 99_999) == {"s": {"k": "1"}}
    with pytest.raises(ConfigError, match="fewer than 100000"):
        parse_ini("[s]\n" + "k=1\n" * 100_000)
