import pytest
import torch

from relabel_plugin.tasks.ner import tagger as tagger_module
from relabel_plugin.tasks.ner.posterior import GivenMentions
from relabel_plugin.tasks.ner.predictor import Entity
from relabel_plugin.tasks.ner.settings import SpanSettings
from relabel_plugin.tasks.ner.tagged_mentions import add_tagged_mentions
from relabel_plugin.tasks.task import get_task
from relabel_plugin.workflows.train import build_config
from tests.helpers import NER_SAMPLE, read_jsonl, train_small, write_jsonl

LISTED = [first + last for first in "BDKL" for last in ("ela", "ori", "una")]
UNLISTED = ["Mabo", "Rimi", "Tuva"]


class PersonTagger:
    def __init__(self, name):
        pass

    def predict_tokens(self, sentences):
        return [list(self._find_people(tokens)) for tokens in sentences]

    def _find_people(self, tokens):
        for index, token in enumerate(tokens):
            if token in LISTED + UNLISTED:
                yield Entity(index, index + 1 + (tokens[index + 1] == "Stone"), "PER", 0.9)


@pytest.fixture(autouse=True)
def person_tagger(monkeypatch):
    monkeypatch.setattr(tagger_module, "PretrainedTagger", PersonTagger)


def make_record(text, *mentions):
    spans = [{"start": start, "end": end, "labels": [label]} for start, end, label in mentions]
    return {"tokens": text.split(), "mentions": spans}


def make_records(label, unlisted=UNLISTED):
    records = [make_record(f"{n} took the {n}zol", (0, 1, label), (3, 4, "drug")) for n in LISTED]
    return records + [make_record(f"{name} left the room") for name in unlisted]


def complete_mentions(directory, records, label="person", tagger="auto"):
    """The names that `add_tagged_mentions` adds, and those that it removes."""
    path, classes = write_jsonl(directory / "train.jsonl", records), ["O", "drug", label]
    corpus = get_task("ner").load_parser_class()().read_corpus(path)
    indices = corpus.find_mentions()
    candidates = torch.tensor([[c in corpus.get_candidates(i) for c in classes] for i in indices])
    is_fixed, is_rare_class = torch.from_numpy(corpus.verified[indices]), torch.zeros(3).bool()
    given = GivenMentions(corpus.ranges[indices], candidates, is_fixed, is_rare_class)
    completed = add_tagged_mentions(given, corpus, classes, SpanSettings(tagger=tagger))
    tokens = [token for record in records for token in record["tokens"]]
    before, after = (
        {
            (" ".join(tokens[slice(*mentions.ranges[row])]), classes[column])
            for row, column in mentions.candidates.nonzero().tolist()
        }
        for mentions in (given, completed)
    )
    return after - before, before - after


@pytest.mark.parametrize(("label", "tagger"), [("PERSON", "auto"), ("patient", "my/tagger")])
def test_tagger_adds_omitted_names(tmp_path, label, tagger):
    expected = {(name, label) for name in UNLISTED}, set()
    assert complete_mentions(tmp_path, make_records(label), label, tagger) == expected


def test_tagger_corrects_only_mentions_that_it_can_judge(tmp_path):
    records = [
        *make_records("person", UNLISTED[:1] * 9),
        make_record("Bela Stone left in June", (1, 2, "person"), (4, 5, "person")),
        make_record("kori met Old Joe", (0, 1, "person"), (2, 4, "person")),
        make_record("Rimi is a drug", (0, 1, "drug")),
        make_record("Wade came", (0, 1, "person")),
        make_record("Tuva is a republic"),
    ]
    records[-2]["mentions"][0]["verified"] = True
    records[-1]["non_entities"] = [{"start": 0, "end": 1, "labels": ["O"], "verified": True}]
    added, removed = complete_mentions(tmp_path, records)
    assert added == {("Mabo", "person"), ("Bela Stone", "person")}
    assert removed == {("Stone", "person"), ("June", "person")}


@pytest.mark.parametrize(
    ("label", "unlisted", "tagger"),
    [("patient", UNLISTED, "auto"), ("person", ["Mabo"], "auto"), ("person", UNLISTED, "none")],
    ids=["narrow type", "nearly complete labels", "turned off"],
)
def test_tagger_is_not_applied(tmp_path, label, unlisted, tagger):
    records = make_records(label, unlisted)
    assert complete_mentions(tmp_path, records, label, tagger) == (set(), set())


@pytest.mark.integration
def test_run_exports_tagged_names(tmp_path):
    # Enough distinct sentences for every fold to have both kinds.
    unlisted = [make_record(f"{name} left room {n}") for n in range(12) for name in UNLISTED]
    corpus = write_jsonl(tmp_path / "train.jsonl", make_records("person", ()) * 4 + unlisted)
    run = train_small("ner", tmp_path / "run", train=corpus, epochs=1, tagger="auto")
    assert "also labels person" in (run / "out.log").read_text()
    [mention] = read_jsonl(run / "relabeled.jsonl")[-1]["mentions"]
    assert (mention["start"], mention["labels"], mention["original_labels"]) == (
        0,
        ["person"],
        ["O"],
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [({}, "auto"), ({"pretrained": "none"}, None), ({"pretrained": "a/b", "tagger": "c/d"}, "c/d")],
)
def test_only_default_encoder_implies_tagger(arguments, expected):
    config = build_config("ner", {"train": NER_SAMPLE / "test.jsonl", **arguments}, {})
    assert config.get("settings", {}).get("estimator", {}).get("tagger") == expected
