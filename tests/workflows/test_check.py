import relabel_plugin
from relabel_plugin.workflows.check import find_similar_labels
from tests.helpers import make_relation_record, make_typing_record, run_cli, write_jsonl


def test_check_reports_mention_statistics(tmp_path, capsys):
    first = [make_typing_record(f"word{n} here", 0, 1, "/FACILITY") for n in range(8)]
    first += [
        first[0],
        make_typing_record("a b", 0, 1, "/x", "/y"),
        make_typing_record("a b", 5, 6, "/x"),
    ]
    second = [
        make_typing_record("word1 here", 0, 1, "/FAC/AIRPORT"),
        make_typing_record("new", 0, 1, "/x"),
    ]
    files = write_jsonl(tmp_path / "train", first), write_jsonl(tmp_path / "test", second)
    status, out, _ = run_cli(capsys, "check", "typing", *files)
    lines = {" ".join(line.split()) for line in out.splitlines()}
    assert status == 0
    assert lines >= {
        "mentions 10",
        "with several candidates 1 (10.0%)",
        "duplicate rows 1 (10.0%)",
        "span outside its sentence 1, on line 11",
        "/FACILITY 9 (90.0%)",
        "unseen in training /FAC/AIRPORT",
        "sentences shared 1 (50.0%)",
        "/FAC /FACILITY",
    }


def test_check_reports_bag_statistics(tmp_path, capsys):
    first = [
        make_relation_record("A B", "A", "B", "r"),
        make_relation_record("A B", "A", "B", "s"),
        make_relation_record("A , B", "A", "B", "r"),
    ]
    second = [make_relation_record("B met A", "B", "A", "NA")]
    files = write_jsonl(tmp_path / "train", first), write_jsonl(tmp_path / "test", second)
    lines = {
        " ".join(s.split()) for s in run_cli(capsys, "check", "relations", *files)[1].splitlines()
    }
    assert lines >= {
        "bags 2",
        "sentences in a bag median 1.5, mean 1.5, max 2",
        "NA label none found",
        "entity pairs shared 1 (100.0%)",
    }


def test_find_similar_labels_ignores_numbered_ids():
    labels = [
        "/a/geography",
        "/a/geograpy",
        "Born-In",
        "born_in",
        "P1234567",
        "P1234568",
        "/b/city",
    ]
    assert find_similar_labels(labels) == [("/a/geography", "/a/geograpy"), ("Born-In", "born_in")]


def test_check_treats_integer_and_string_ids_as_equal(tmp_path):
    def make_record(sentence, convert):
        record = make_relation_record(sentence, "A", "B", "r")
        record["h"]["id"], record["t"]["id"] = convert(1), convert(2)
        return record

    first = write_jsonl(tmp_path / "a", [make_record("A B", int), make_record("A x B", str)])
    second = write_jsonl(tmp_path / "b", [make_record("B A", str)])
    result = relabel_plugin.check("relations", first, second)
    assert result.files[first].example_count == 1
    assert ("entity pairs shared", 1, 1) in result.overlaps[first, second]


def test_check_rejects_two_na_names_unless_na_label_is_set(tmp_path):
    records = [make_relation_record("A B", "A", "B", label) for label in ("NA", "no_relation")]
    path = write_jsonl(tmp_path / "f", records)
    [error] = relabel_plugin.check("relations", path).errors
    assert "f:2: both 'NA' and 'no_relation'" in error
    assert relabel_plugin.check("relations", path, na_label="NA").errors == []


def test_check_rejects_single_mention_format_for_ner(tmp_path, capsys):
    (tmp_path / "f").write_text("0\t1\tAda met Bo\t/person\n")
    status, _, stderr = run_cli(capsys, "check", "ner", tmp_path / "f")
    assert (status, "NER needs all the mentions of a sentence" in stderr) == (1, True)
