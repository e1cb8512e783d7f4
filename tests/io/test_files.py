import errno
import os

import pytest

from relabel_plugin.io import files
from relabel_plugin.io.records import read_lines_or_items


def test_failed_write_preserves_existing_file(tmp_path):
    def generate_then_fail():
        yield {"a": 2}
        raise OSError("No space left on device")

    files.write_json_lines(tmp_path / "f", [{"a": 1}])
    with pytest.raises(OSError, match="No space"):
        files.write_json_lines(tmp_path / "f", generate_then_fail())
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("f", '{"a":1}\n')]


def test_concurrent_writes_leave_one_whole_file(tmp_path):
    with files.write_atomically(tmp_path / "f") as first:
        first.write(b"first")
        with files.write_atomically(tmp_path / "f") as second:
            second.write(b"the second")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("f", "first")]


def test_write_keeps_link_and_mode(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (tmp_path / "link").symlink_to(target)
    files.write_json_lines(tmp_path / "link", [1])
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("1\n", 0o600)
    assert (tmp_path / "link").is_symlink()


def test_write_passes_through_fifo(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write_json_lines(path, [1])
        assert (reader.read(), path.is_fifo()) == (b"1\n", True)


def test_write_syncs_content_before_replacing(tmp_path, monkeypatch):
    states = []

    def record_state(descriptor):
        states.append((os.fstat(descriptor).st_size, (tmp_path / "f").exists()))

    monkeypatch.setattr(os, "fsync", record_state)
    files.write_json_lines(tmp_path / "f", [1])
    assert (states[0], states[1][1]) == ((2, False), True)


def test_full_disk_error_names_output(tmp_path):
    (tmp_path / "input").touch()
    with (
        pytest.raises(OSError, match=r"No space.*output"),
        files.write_atomically(tmp_path / "output"),
        files.open_input(tmp_path / "input"),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_json_array_may_exceed_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 5)
    (tmp_path / "f").write_text('[{"a": 1}, {"a": 2}]')
    assert list(read_lines_or_items(tmp_path / "f")) == [(1, '{"a": 1}'), (2, '{"a": 2}')]
