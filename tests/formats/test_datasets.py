"""Dialects of tags, and the files of Hugging Face datasets."""

import json

import pyarrow.parquet
import pytest

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from relabel_plugin.tasks.relations.formats import RelationParser
from tests.formats.helpers import correct_file, read_facts, read_mentions, write_text
from tests.helpers import write_jsonl


@pytest.mark.parametrize(
    ("row", "begin", "inside", "outside", "label"),
    [
        ("{} {}", "B_", "I_", "O", "PER"),
        ("{}\t{}", "B-", "I-", "0", "PER"),
        ("{} -X- _ {}", "B-", "I-", "O", "Job Title"),
        ("1\t{}\t_\tX\t_\t_\t0\tdep\t_\tGloss=OB-PER|name={}|A=O", "B-", "I-", "O", "PER"),
    ],
    ids="underscore zero label_studio conllu".split(),
)
def test_tag_dialect_is_read_and_kept(tmp_path, row, begin, inside, outside, label):
    def encode(tags):
        return "".join(row.format(*pair) + "\n" for pair in zip("abcd", tags, strict=True))

    entity = [begin + label, inside + label]
    path = write_text(tmp_path / "f", encode([*entity, outside, outside]))
    assert read_mentions(path) == [("a b", label)]
    span = {"start": 2, "end": 4}
    correct_file(TypingParser(), path, tmp_path / "out", lambda r: r[0]["mentions"][0].update(span))
    assert (tmp_path / "out").read_text() == encode([outside, outside, *entity])


@pytest.mark.parametrize("tag", ["(PERSON*", "*", "_", "1", "b-per", "PER-B", "x=O", "B-A|B-C"])
def test_unknown_tag_syntax_is_rejected(tmp_path, tag):
    with pytest.raises(InputError, match=r"f:2: .* is not a tag"):
        read_mentions(write_text(tmp_path / "f", f"a O\nb {tag}\n"), tag_column=2)
    with pytest.raises(InputError, match=r"f:1: .* is not a tag"):
        read_mentions(write_jsonl(tmp_path / "f", [{"tokens": ["a", "b"], "tags": ["O", tag]}]))


def test_parquet_tags_are_strings(tmp_path):
    path, output = write_text(tmp_path / "f", "a B-PER\nb O\n"), tmp_path / "out.parquet"
    relabel_plugin.convert("ner", path, to="huggingface", output=output)
    assert pyarrow.parquet.read_table(output)["ner_tags"].to_pylist() == [["B-PER", "O"]]


def test_tag_names_come_from_configuration_of_file(tmp_path):
    configurations = {
        name: {"features": {"ner_tags": {"feature": {"names": ["O", tag]}}}}
        for name, tag in [("all", "B-ORG"), ("small", "B-PER")]
    }
    write_text(tmp_path / "dataset_infos.json", json.dumps(configurations))
    rows = [{"tokens": ["a"], "ner_tags": [1]}]
    assert read_mentions(write_jsonl(tmp_path / "small_train", rows)) == [("a", "PER")]
    with pytest.raises(InputError, match="the configurations all, small have different names"):
        read_mentions(write_jsonl(tmp_path / "train", rows))


def test_saved_dataset_is_rejected_by_name(tmp_path):
    (tmp_path / "data-00000-of-00001.arrow").touch()
    with pytest.raises(InputError, match="export the dataset with to_parquet"):
        read_mentions(tmp_path)


TACRED = {"token": ["Ada", "Quill", "left", "Oslo", "today"], "subj_start": 0, "subj_end": 2}
TACRED |= {"obj_start": 3, "obj_end": 4}


def test_tacred_with_ambiguous_ends_needs_layout(tmp_path):
    path = write_jsonl(tmp_path / "f", [TACRED | {"relation": "r"}])
    with pytest.raises(InputError, match="cannot detect whether `subj_end`"):
        read_facts(path)
    assert read_facts(path, layout="tacred_exclusive") == [("Ada Quill", "r", "Oslo")]
    assert read_facts(path, layout="tacred") == [("Ada Quill left", "r", "Oslo today")]


@pytest.mark.parametrize(
    "row",
    [
        TACRED | {"stanford_head": [1, 2, -1, 2, 2]},
        {"sentence": "Ada Quill left Oslo", "head": "Ada Quill", "tail": "Oslo"},
    ],
    ids=["tacred", "table"],
)
def test_integer_relations_are_named_and_corrected(tmp_path, row):
    info = {"info": {"features": {"relation": {"names": ["NA", "left"], "_type": "ClassLabel"}}}}
    metadata = {"huggingface": json.dumps(info)}
    path, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
    table = pyarrow.Table.from_pylist([row | {"relation": 1}], metadata=metadata)
    pyarrow.parquet.write_table(table, path)
    assert read_facts(path) == [("Ada Quill", "left", "Oslo")]
    correct_file(RelationParser(), path, output, lambda records: records[0].update(relation="NA"))
    assert pyarrow.parquet.read_table(output).to_pylist() == [row | {"relation": 0}]
    assert read_facts(output) == [("Ada Quill", "NA", "Oslo")]


def test_title_above_prefixed_tags_is_rejected(tmp_path):
    with pytest.raises(InputError, match="f:1: 'report' is not a tag"):
        read_mentions(write_text(tmp_path / "f", "Annual report\n\na B-PER\nb O\n"))
