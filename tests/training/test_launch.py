import pytest

from relabel_plugin.errors import InputError
from tests.helpers import make_relation_record, train_small, write_jsonl

pytestmark = pytest.mark.integration

RELABELER = "trainer.callbacks.0.relabeler"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"test_data_path": "mine"}, "--train FILE --test mine"),
        (
            {"trainer.num_epochs": 7, f"{RELABELER}.scale_phases": False},
            r"sum to 10 epochs, but trainer\.num_epochs is 7",
        ),
        ({"trainer.num_epochs": 0}, "num_epochs must be at least 1, not 0"),
        ({"data_loader.batch_size": 0}, "batch_size must be at least 1, not 0"),
        ({"dev_share": 10}, "dev_share must be from 0 to 0.5, not 10"),
        ({RELABELER: {"type": "posterior", "min_issue_score": 98}}, "score must be from 0 to 1"),
        ({"model.mlp.dropout": 2}, "model.mlp.dropout must be from 0 to 1, not 2"),
        ({"data_loader.type": "bogus"}, "data_loader.type must be .* not 'bogus'"),
        ({"data_loader.batch_sampler": {"type": "bucket"}}, "Extra parameters.*batch_sampler"),
        ({"vocabulary": {"type": "from_files"}}, "vocabulary must be"),
        ({"trainer.use_amp": True}, "set model.precision"),
        ({"trainer.cuda_device": 99}, "GPU"),
        ({"trainer.callbacks": ["tensorboard"]}, "must contain exactly one"),
        ({"trainer.pateince": 2}, "unknown key in the config's trainer: pateince"),
        ({f"{RELABELER}.kl_wieght": 0}, "kl_wieght"),
        ({f"{RELABELER}.type": "magic"}, "'magic', which is not one of"),
        ({"data_loader.batch_size": "big"}, "Expected batch_size to be a int"),
        ({"modle.dropout": 0}, "unused keys.*modle"),
        ({"include_in_archive": []}, "the config needs include_in_archive"),
    ],
)
def test_invalid_setting_is_named_and_directory_removed(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        train_small("bbn_ar", tmp_path / "run", overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([make_relation_record("A B", "A", "B", "NA")] * 3, "every example has the label 'NA'"),
        (
            [make_relation_record("A B", "A", "B", "r"), make_relation_record("A B", "A", "B")],
            r"f:2: no label.* 1 of 2 rows are unusable, and max_set_aside allows 10%",
        ),
    ],
)
def test_untrainable_corpus_is_rejected(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        train_small("nyt_att", tmp_path / "run", train=write_jsonl(tmp_path / "f", records))


def test_run_directory_with_glob_characters_is_rejected(tmp_path):
    with pytest.raises(InputError, match="must not contain"):
        train_small("nyt_att", tmp_path / "run[1]")


@pytest.mark.parametrize("content", ["", "{}"])
def test_recovery_rejects_invalid_stored_config(tmp_path, content):
    (tmp_path / "config.json").write_text(content)
    with pytest.raises(InputError, match=r"config\.json"):
        train_small("nyt_att", tmp_path, recover=True)


def test_failed_start_keeps_existing_empty_directory(tmp_path):
    with pytest.raises(InputError):
        train_small("nyt_att", tmp_path, {"dev_share": 10})
    assert list(tmp_path.iterdir()) == []
