from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from relabel_plugin.workflows.gold_labels import collect_gold_labels, score_corrections
from tests.helpers import make_typing_record, write_jsonl


def test_score_corrections_distinguishes_mentions_with_one_id(tmp_path):
    truth = {"Oslo is cold": "city", "Ada is here": "person", "Rex is loud": "dog"}
    records = [make_typing_record(text, 0, 1, label, id="m1") for text, label in truth.items()]
    corpus = TypingParser().read_corpus(write_jsonl(tmp_path / "truth", records))
    prediction = {"given": ["city"], "label": "city", "issue_score": 0.5}
    run = RunDirectory(tmp_path)
    write_jsonl(
        run.label_issues_path, [corpus.serialize_example(i) | prediction for i in (2, 0, 1)]
    )
    scores = score_corrections(run, collect_gold_labels(corpus))
    assert scores["right_before"] == scores["right_after"] == 1 / 3
