import re

import pytest

from relabel_plugin import InputError
from relabel_plugin.kb.schema import RelationSchema, Schema
from relabel_plugin.text.document import Document
from relabel_plugin.workflows.project.evaluation import ExtractionScorer

TEXT = "Ada Quill married Ivo. Quill founded Korva and Tarn."
ENTITIES = [
    {"id": name, "type": "x", "mentions": [match.span() for match in re.finditer(pattern, TEXT)]}
    for name, pattern in {"a": "(Ada )?Quill", "i": "Ivo", "k": "Korva", "t": "Tarn"}.items()
]
FACTS = [fact.split() for fact in ("a spouse i", "i spouse a", "a founded k", "a founded t")]


def make_scorer(predictions=(), **annotation):
    scorer = ExtractionScorer(Schema({"spouse": RelationSchema("married", symmetric=True)}))
    keys = "head", "relation", "tail", "score"
    record = {
        "entities": [{"start": 0, "end": 9, "type": "x"}, {"start": 18, "end": 21, "type": "y"}],
        "relations": [dict(zip(keys, prediction, strict=True)) for prediction in predictions],
    }
    metadata = {"entities": ENTITIES, "facts": FACTS} | annotation
    scorer.add_document(Document("d", TEXT, metadata), record)
    return scorer


def test_scorer_matches_scores_worked_by_hand():
    scorer = make_scorer(
        [
            ("Ivo", "spouse", "QUILL", 0.9),
            ("Ada Quill", "spouse", "Ivo", 0.8),  # the same fact
            ("Korva", "founded", "Quill", 0.7),  # reversed
            ("Ada Quill", "founded", "Korva", 0.6),
            ("Ada", "founded", "Tarn", 0.4),  # not a name
            ("Quill", "founded", "Tarn.", 0.3),
        ]
    )
    assert scorer.compute_scores(0.65) == pytest.approx(
        {"support": 3, "precision": 1 / 2, "recall": 1 / 3, "f1": 0.4, "best_f1": 0.75}
        | {"average_precision": (1 + 2 / 3 + 3 / 5) / 3, "recall_at_80_precision": 1 / 3}
        | {"entity_precision": 1 / 2, "entity_recall": 1 / 5, "entity_f1": 2 / 7}
    )
    by_relation = {row["label"]: row["f1"] for row in scorer.compute_relation_scores(0.5)}
    assert by_relation == {"founded": 0.5, "spouse": 1}


def test_scorer_gives_zero_without_predictions():
    scores = make_scorer().compute_scores(0.5)
    assert scores["f1"] == scores["best_f1"] == scores["average_precision"] == 0


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"facts": None}, "expected its true `entities` and `facts`"),
        ({"facts": [["a", "spouse", "z"]]}, "unknown entity id"),
        ({"facts": [], "entities": [{"id": 1, "mentions": [[0, 99]]}]}, "outside of its text"),
    ],
)
def test_scorer_rejects_invalid_annotation(annotation, message):
    with pytest.raises(InputError, match=f"document 'd': .*{message}"):
        make_scorer(**annotation)
