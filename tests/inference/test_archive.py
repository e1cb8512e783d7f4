import io
import json
import os
import tarfile
from pathlib import Path

import pytest
import torch

import relabel_plugin
from relabel_plugin.errors import InputError

pytestmark = pytest.mark.integration


def modify_archive(run, path, name, change=lambda _: b"", **attributes):
    """A copy of the run's archive, with one member changed or added."""
    with tarfile.open(run / "model.tar.gz") as source:
        files = {m.name: source.extractfile(m).read() for m in source if m.isfile()}
    files[name] = change(files.get(name))
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for member_name, content in files.items():
            member = tarfile.TarInfo(member_name)
            member.size = len(content)
            for attribute, value in attributes.items() if member_name == name else ():
                setattr(member, attribute, value)
            archive.addfile(member, io.BytesIO(content))
    return path


def serialize_state(state):
    stream = io.BytesIO()
    torch.save(state, stream)
    return stream.getvalue()


def test_load_rejects_path_traversal_and_links(tmp_path, typing_run):
    escape = tmp_path / "escaped"
    with pytest.raises(InputError, match="outside the destination"):
        relabel_plugin.load(modify_archive(typing_run, tmp_path / "a", "../" * 9 + str(escape)))
    link = {"type": tarfile.SYMTYPE, "linkname": str(escape)}
    with pytest.raises(InputError, match="is not a regular file"):
        relabel_plugin.load(modify_archive(typing_run, tmp_path / "a", "link", **link))
    assert not escape.exists()


def test_load_rejects_pickled_code(tmp_path, typing_run):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    archive = modify_archive(
        typing_run, tmp_path / "a", "weights.th", lambda _: serialize_state(Payload())
    )
    with pytest.raises(InputError, match="contain non-tensor objects"):
        relabel_plugin.load(archive)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "setting",
    [
        {"type": "planted.Model"},
        {"embedder": "planted.Words"},
        {"encoders": [{"type": "planted.X"}]},
    ],
)
def test_load_does_not_import_modules_named_by_archive(tmp_path, monkeypatch, typing_run, setting):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)

    def update_config(content):
        return json.dumps({"model": json.loads(content)["model"] | setting}).encode()

    with pytest.raises(InputError, match="which is not one of"):
        relabel_plugin.load(
            modify_archive(typing_run, tmp_path / "a", "config.json", update_config)
        )
    assert not (tmp_path / "ran").exists()


def test_load_rejects_later_format_and_truncated_file(tmp_path, typing_run):
    def set_later_format(content):
        return serialize_state(
            torch.load(io.BytesIO(content)) | {"format_version": torch.tensor(99)}
        )

    with pytest.raises(InputError, match="saved in format 99"):
        relabel_plugin.load(
            modify_archive(typing_run, tmp_path / "a", "weights.th", set_later_format)
        )
    Path(tmp_path / "cut").write_bytes((typing_run / "model.tar.gz").read_bytes()[:5000])
    with pytest.raises(InputError, match="cut: not a usable model archive"):
        relabel_plugin.load(tmp_path / "cut")
