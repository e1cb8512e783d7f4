from relabel_plugin.tasks.entity_typing.formats import TypingParser
from tests.helpers import make_typing_record, write_jsonl


def test_fold_groups_join_mentions_of_a_name_unless_its_labels_vary(tmp_path):
    rows = [("Ada", "/a"), ("Ada", "/a"), ("Jordan", "/a"), ("Jordan", "/a"), ("Jordan", "/b")]
    records = [make_typing_record(name, 0, 1, label) for name, label in rows]
    records.append(make_typing_record("Ada", 0, 1, "/b", verified=True))
    corpus = TypingParser().read_corpus(write_jsonl(tmp_path / "corpus", records))
    assert corpus.get_link_ids().tolist() == [0, 0, 2, 2, 3, 1]
    assert corpus.get_fold_group_ids().tolist() == [0, 0, 2, 3, 4, 1]
