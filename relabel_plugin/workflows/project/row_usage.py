"""Which of the table's rows occur in the training documents, and which are withheld."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import msgspec

from relabel_plugin.inference.fact_table import list_entity_keys
from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import Schema
from relabel_plugin.runs.project_config import TrainingSettings
from relabel_plugin.workflows.project.steps import compute_digest

Row = tuple[str, str, str]  # the key of the head, the relation, and the key of the tail
TrainingPair = tuple[Record, list[Record]]  # a `facts` record, and the mentions that it was made of


class RowUsage(msgspec.Struct):
    trained: list[Row] = []
    withheld: list[Row] = []
    excluded: list[Row] = []  # by the schema's argument types
    latest_decision_time: str | None = None  # among the decisions in the training records


def list_rows(
    mentions: list[Record], facts: Iterable[tuple[int | str, str, int | str]], schema: Schema
) -> list[Row]:
    """The row of each fact, which is given by entity numbers.

    Values share one key, because one row matches both a date and its year.
    """
    keys = {
        str(mention["entity"]): "value" if "value" in mention else key
        for mention, key in zip(mentions, list_entity_keys({"entities": mentions}), strict=True)
    }
    rows = []
    for head, relation, tail in facts:
        pair = [keys[str(head)], keys[str(tail)]]
        first, second = sorted(pair) if schema.relations[relation].symmetric else pair
        rows.append((first, relation, second))
    return rows


def withhold_rows(
    iter_pairs: Callable[[], Iterable[TrainingPair]],
    apply_decisions: Callable[[Record], Record],
    schema: Schema,
    settings: TrainingSettings,
) -> tuple[RowUsage, Iterator[Record]]:
    """The training records, with the decisions and without the withheld rows.

    A hash of the row decides, so that other changes to the table do not affect the choice.
    No row is withheld that the review also gives, or whose relation is rare.
    """
    rows, permitted, reviewed = set[Row](), set[Row](), set[Row]()
    for record, mentions in iter_pairs():
        types, facts = {e["id"]: e["type"] for e in record["entities"]}, record["facts"]
        rows.update(list_rows(mentions, facts, schema))
        fitting = (f for f in facts if schema.relations[f[1]].permits(types[f[0]], types[f[2]]))
        permitted.update(list_rows(mentions, fitting, schema))
        review = apply_decisions(record | {"facts": []})
        accepted = [fact[:3] for fact in review.get("verified", ()) if fact[3]]
        reviewed.update(list_rows(mentions, review["facts"] + accepted, schema))
    counts = Counter(relation for _, relation, _ in permitted)
    withheld = {
        row
        for row in permitted - reviewed
        if counts[row[1]] >= settings.min_examples
        and int(compute_digest(row)[:8], 16) < settings.withheld_fraction * 16**8
    }

    def iter_records() -> Iterator[Record]:
        for record, mentions in iter_pairs():
            facts = zip(record["facts"], list_rows(mentions, record["facts"], schema), strict=True)
            yield apply_decisions(record | {"facts": [f for f, r in facts if r not in withheld]})

    trained, excluded = (permitted | reviewed) - withheld, rows - permitted - reviewed
    return RowUsage(sorted(trained), sorted(withheld), sorted(excluded)), iter_records()
