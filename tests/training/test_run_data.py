from relabel_plugin.tasks.task import TASKS
from relabel_plugin.training.reader import CorpusReader
from relabel_plugin.training.run_data import RunData
from tests.helpers import make_typing_record, write_jsonl


class TypingReader(CorpusReader):
    task = TASKS["typing"]


def read_run_data(paths, stored_classes=None):
    return RunData.from_files(TypingReader(), TypingReader(), paths, 0.5, [], stored_classes)


def test_dev_split_leaves_every_class_in_training(tmp_path):
    labels = [f"rare{n}" for n in range(10)] + ["common"] * 90
    records = [make_typing_record(f"name{n} is here", 0, 1, x) for n, x in enumerate(labels)]
    paths = {"train": write_jsonl(tmp_path / "train", records)}
    data = read_run_data(paths)
    assert data.get_classes() == sorted(set(labels))
    assert sorted([*data.train.example_indices, *data.dev.example_indices]) == list(range(100))
    assert len(data.dev.example_indices) >= 40
    assert len(read_run_data(paths, ["common"]).dev.example_indices) == 50


def test_overlap_with_training_file_is_reported(tmp_path, caplog):
    records = [make_typing_record(f"name{n} is here", 0, 1, "ab"[n % 2]) for n in range(9)]
    parts = {"train": records[:5], "dev": records[7:], "test": records[3:7]}
    data = read_run_data({name: write_jsonl(tmp_path / name, r) for name, r in parts.items()})
    expected = "2 of 4 sentences overlap with the training file"
    assert data.get_metrics()["overlap"] == {"test": expected}
    assert expected in caplog.text
