import gzip
import lzma
import shlex

import pytest

import relabel_plugin
from tests.formats.helpers import read_facts, read_mentions, write_documents
from tests.helpers import ROOT, make_typing_record, run_cli, write_jsonl
from tests.test_docs import extract_code_blocks


def test_convert_counts_what_format_cannot_hold(tmp_path):
    spans = [(0, 9), (4, 9), (20, 99)]
    mentions = [{"start": s, "end": e, "labels": ["PER"], "verified": True} for s, e in spans]
    path = write_jsonl(
        tmp_path / "f", [{"text": "Ada Quill left.", "mentions": mentions, "url": 1}]
    )
    result = relabel_plugin.convert("typing", path, to="conll", output=tmp_path / "out.xz")
    content = lzma.decompress(result.output.read_bytes())
    assert content == b"Ada\tB-PER\nQuill\tI-PER\nleft\tO\n.\tO\n\n"
    assert result.losses == {
        "overlapping mentions": 1,
        "unusable mentions (span outside its sentence)": 1,
        "texts whose spacing is not kept": 1,
        "values of `url`": 1,
        "values of `verified`": 2,
    }


def test_convert_between_document_formats_keeps_text_and_relations(tmp_path):
    text = "Ada met Bo . " + "So it went . " * 100
    document = (text, [(0, 3, "PER"), (8, 10, "PER")], [(0, 1, "met")])
    path = write_documents(tmp_path, "label_studio", [document])
    output = relabel_plugin.convert("typing", path, to="brat", output=tmp_path / "out").output
    assert (output / "1.txt").read_text() == text
    assert read_facts(output) == [("Ada", "met", "Bo"), ("Bo", "NA", "Ada")]
    result = relabel_plugin.convert("typing", path, to="records", output=tmp_path / "records")
    assert result.losses == {"relations": 1}


@pytest.mark.parametrize("name", ["huggingface", "records"])
def test_convert_writes_parquet_by_extension(tmp_path, name):
    records = [make_typing_record("a b", 0, 1, "X"), make_typing_record("c", 0, 1, "Y", id="m")]
    path = write_jsonl(tmp_path / "f", records)
    output = relabel_plugin.convert("typing", path, to=name, output=tmp_path / "o.parquet").output
    assert output.read_bytes().startswith(b"PAR1")
    assert read_mentions(output) == [("a", "X"), ("c", "Y")]


def test_convert_to_same_format_is_copy(tmp_path):
    (tmp_path / "f.gz").write_bytes(gzip.compress(content := b"# c\r\na NN I-X\r\n"))
    relabel_plugin.convert("typing", tmp_path / "f.gz", to="conll", output=tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == content


def test_failed_conversion_names_cause_and_writes_nothing(tmp_path, capsys):
    path = write_jsonl(tmp_path / "f", [make_typing_record("a", 0, 1, "X"), {"tokens": ["a"]}])
    for name, message in [
        ("records", "f:2: Object missing"),
        ("brat", "f:2:"),
        ("x", "choose from"),
    ]:
        arguments = "convert", "typing", path, "--to", name, "--output", tmp_path / "out"
        status, _, stderr = run_cli(capsys, *arguments)
        assert (status, message in stderr) == (1, True)
    assert [p.name for p in tmp_path.iterdir()] == ["f"]


def test_documented_commands_run(tmp_path, monkeypatch, capsys):
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    monkeypatch.chdir(tmp_path)
    [block] = extract_code_blocks("docs/data.md", "bash")
    convert, (_, line, _, review), apply = map(shlex.split, block.splitlines())
    assert run_cli(capsys, *convert[1:])[0] == 0
    (tmp_path / review).write_text(line)
    assert run_cli(capsys, *apply[1:])[0] == 0
    assert read_mentions(apply[-1])[0][1] == "/person"
