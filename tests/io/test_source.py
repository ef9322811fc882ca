import gzip

import pytest

from spm.io._source import read_utf8

TEXT = "sample\tsite\nMüller\tcôlon – left\n"  # noqa: RUF001


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_every_encoding_gives_the_same_text(tmp_path, encoding, newline, compress):
    path = tmp_path / "table"
    path.write_bytes(compress(TEXT.replace("\n", newline).encode(encoding)))
    assert read_utf8(path).decode() == TEXT


@pytest.mark.parametrize(
    "text", ["\u22122", "№ 5,㎡,℃\n", "é", "👨\u200d💻,✅", "\x1b[1mЖизнь\x1b[0m", ""]
)
def test_utf8_is_never_decoded_as_a_code_page(write_file, text):
    assert read_utf8(write_file(text)).decode() == text


@pytest.mark.parametrize(
    ("content", "cause"),
    [(gzip.compress(b"a" * 99)[:-9], "incomplete gzip"), (b"\x89PNG\0\0\0", "not a text file")],
)
def test_unreadable_bytes_are_rejected(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad .*{cause}"):
        read_utf8(tmp_path / "bad")
