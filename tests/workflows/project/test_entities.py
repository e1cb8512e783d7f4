import numpy as np
import pytest

from relabel_plugin.errors import InputError
from relabel_plugin.inference.entities import EntityFinder
from relabel_plugin.kb.fact_index import FactIndex
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.runs.project_config import ProjectConfig
from relabel_plugin.tasks.ner import tagger as tagger_module
from relabel_plugin.tasks.ner.predictor import Entity
from relabel_plugin.tasks.ner.tagger import PretrainedTagger, decode_entities
from relabel_plugin.text.document import Document
from relabel_plugin.workflows.project.entities import make_facts_record, write_ner_corpus
from tests.helpers import read_jsonl
from tests.inference.helpers import write_table

ROWS = [("Ada", "Oakwick", "Zelvar"), ("Ben", "Elmwick", "Korvin"), ("Ida", "Fenwick", "Tavrol")]
TABLE = "head,head_type,relation,tail,tail_type\nAda,person,born_on,1963,date\n" + "".join(
    f"{name},person,born_in,{city},city\n{name},person,takes,{drug},drug\n"
    for name, city, drug in ROWS
)
TEXTS = [f"{name} of {city} took {drug} in 1963." for name, city, drug in ROWS]
TEXTS += ["Ivo of Ashwick joined Acme."]


class RuleTagger:
    CLASSES = dict.fromkeys(["Ada", "Ben", "Ida", "Ivo"], "PER") | {"Acme": "ORG", "Zelvar": "ORG"}

    def __init__(self, name):
        pass

    def predict_tokens(self, sentences):
        return [list(self._find_entities(tokens)) for tokens in sentences]

    def _find_entities(self, tokens):
        for index, token in enumerate(tokens):
            if label := "LOC" if token.endswith("wick") else self.CLASSES.get(token):
                yield Entity(index, index + 1, label, 0.9)


def label_texts(directory, texts=TEXTS, table=TABLE, config=None):
    """The config's arguments, and each sentence's labels by name."""
    knowledge_base = KnowledgeBase.from_files(write_table(directory, table))
    documents = [Document(index, text, {}) for index, text in enumerate(texts)]
    path = directory / "corpus.jsonl"
    arguments = write_ner_corpus(documents, knowledge_base, config or ProjectConfig(), path)
    return arguments, [
        {" ".join(r["tokens"][m["start"] : m["end"]]): m["labels"] for m in r["mentions"]}
        for r in read_jsonl(path)
    ]


@pytest.fixture
def rule_tagger(monkeypatch):
    monkeypatch.setattr(tagger_module, "PretrainedTagger", RuleTagger)


def test_write_ner_corpus_uses_tagger_classes_that_agree_with_table(tmp_path, rule_tagger):
    arguments, labels = label_texts(tmp_path)
    assert arguments is not None
    assert labels[0] == {"Ada": ["person"], "Oakwick": ["city"], "Zelvar": ["drug"]}
    assert labels[3] == {"Ivo": ["person"], "Ashwick": ["city"]}


@pytest.mark.parametrize("options", [{"pretrained": "none"}, {"language": "de"}])
def test_write_ner_corpus_omits_tagger(tmp_path, rule_tagger, options):
    assert label_texts(tmp_path, config=ProjectConfig(**options))[1][3] == {}


def test_write_ner_corpus_continues_without_loadable_tagger(tmp_path, caplog):
    config = ProjectConfig()
    config.training.entities.tagger = str(tmp_path)
    assert label_texts(tmp_path, config=config)[1][1]["Ben"] == ["person"]
    assert "without a tagger: cannot load" in caplog.text


def test_write_ner_corpus_labels_untyped_table(tmp_path, rule_tagger):
    table = "head,relation,tail\n" + "".join(f"{name},born_in,{city}\n" for name, city, _ in ROWS)
    assert label_texts(tmp_path, table=table)[1][3] == {"Ivo": ["UNTYPED"], "Ashwick": ["UNTYPED"]}


@pytest.mark.parametrize("texts", [[], [""], ["Nothing matches."], TEXTS[:1]])
def test_write_ner_corpus_declines_tiny_input(tmp_path, rule_tagger, texts):
    assert label_texts(tmp_path, texts)[0] is None


def test_write_ner_corpus_samples_documents_in_any_order(tmp_path):
    config, texts = (
        ProjectConfig(pretrained="none"),
        [f"{t} See {i:02}." for i in range(20) for t in TEXTS[:1]],
    )
    config.training.entities.max_characters = 5 * len(texts[0])
    corpora = []
    for ordered_texts in (texts, texts[::-1]):
        label_texts(tmp_path, ordered_texts, config=config)
        corpora.append(sorted(r["tokens"] for r in read_jsonl(tmp_path / "corpus.jsonl")))
    assert len(corpora[0]) == 10
    assert corpora[0] == corpora[1]


def test_make_facts_record_joins_mentions_and_matches_dates(tmp_path):
    table = KnowledgeBase.from_files(write_table(tmp_path, TABLE))
    text = "Ada was born in May 1963. Ada left Elmwick."
    [mentions] = EntityFinder(None, table).find_entities([text])
    assert make_facts_record("a", text, mentions, FactIndex(table)) == {
        "id": "a",
        "text": text,
        "entities": [
            {"id": "0", "type": "person", "mentions": [[0, 3], [26, 29]], "score": 1.0},
            {"id": "1", "type": "date", "mentions": [[16, 24]], "score": 1.0},
            {"id": "2", "type": "city", "mentions": [[35, 42]], "score": 1.0},
        ],
        "facts": [["0", "born_on", "1"]],
    }


def test_decode_entities_joins_hyphens_and_trims_function_words():
    tags = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    tokens = "Jean - Luc Ada of the Isle of Tarn of old".split()
    probs = np.eye(5)[[1, 1, 1, 1, 0, 3, 3, 3, 4, 4, 0]]
    entities = [(e.start, e.end, e.type) for e in decode_entities(tokens, probs, tags)]
    assert entities == [(0, 3, "PER"), (3, 4, "PER"), (6, 9, "LOC")]


def test_pretrained_tagger_labels_tokens_within_model_length(tmp_path, tiny_encoder):
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    with pytest.raises(InputError, match="is not a NER model"):
        PretrainedTagger(str(tiny_encoder))
    tags = {0: "O", 1: "B-PER", 2: "I-PER"}
    model = AutoModelForTokenClassification.from_pretrained(tiny_encoder, id2label=tags)
    model.classifier.bias.data[1] = 100
    for component in (model, AutoTokenizer.from_pretrained(tiny_encoder)):
        component.save_pretrained(tmp_path)
    long, short = PretrainedTagger(str(tmp_path)).predict_tokens(
        [["Ada"] * 50, ["Ben", "met", "Ida"]]
    )
    assert [(e.start, e.type) for e in short if e.end - e.start == 1] == [(0, "PER"), (2, "PER")]
    assert [entity.start for entity in long] == list(range(20))  # 60 subwords
