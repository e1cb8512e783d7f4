"""What a build found for each relation, and what would improve it."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from relabel_plugin.inference.fact_table import FactRow
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.runs.project_config import ProjectConfig
from relabel_plugin.workflows.project.row_usage import Row, RowUsage, list_rows

_MIN_FITTED_FRACTION = 0.25  # of a learned relation's training examples are extracted
_LABELLING_ADVICE = "label examples with `relabel review` or `relabel annotate`"
_COLUMNS = {
    "Table rows": "table_rows",
    "Examples": "examples",
    "Facts": "facts",
    "New": "new_facts",
}


class RelationReport(msgspec.Struct):
    table_rows: int
    examples: int  # rows whose head and tail share a training document, and accepted facts
    fitted: int  # the examples that are extracted
    excluded: int  # rows in the training documents that the argument types rule out
    withheld: int
    recovered: int  # the withheld rows that are extracted
    facts: int
    new_facts: int
    advice: str | None


class BuildReport(msgspec.Struct):
    """The content of report.json."""

    documents: int
    relations: dict[str, RelationReport]
    types_without_entities: list[str]

    def sum_counts(self, field: str) -> int:
        return sum(getattr(relation, field) for relation in self.relations.values())

    def format_summary(self) -> str:
        rows = [["Relation", *_COLUMNS]]
        for name, relation in self.relations.items():
            rows.append([name, *(f"{getattr(relation, field):,}" for field in _COLUMNS.values())])
        width = max(len(row[0]) for row in rows)
        lines = [f"{name:{width}}" + "".join(f"{c:>12}" for c in cells) for name, *cells in rows]
        lines.append("")
        lines += [f"{name}: {each.advice}" for name, each in self.relations.items() if each.advice]
        lines += [
            f"{label}: no entity of this type was found. Add names to the table, "
            f"or {_LABELLING_ADVICE}."
            for label in self.types_without_entities
        ]
        if withheld_count := self.sum_counts("withheld"):
            lines.append(
                f"Recovered {self.sum_counts('recovered'):,} of {withheld_count:,} table rows that "
                "were withheld from training, and whose head and tail share a document. "
                "That does not tell how many new facts are right; `relabel review` does."
            )
        counts = self.sum_counts("facts"), self.sum_counts("new_facts"), self.documents
        return "\n".join(
            [*lines, "{:,} facts, {:,} of them new, from {:,} documents.".format(*counts)]
        )


def make_report(
    config: ProjectConfig,
    table: KnowledgeBase,
    usage: RowUsage,
    records: Iterable[Record],
    facts: Iterable[FactRow],
) -> BuildReport:
    """`records` are the model's own, so that no decision can recover a withheld row."""
    schema, found_types, document_count = config.schema, set[str](), 0
    unmatched_trained, unmatched_withheld = set(usage.trained), set(usage.withheld)
    for record in records:
        proposals = [each for each in record["relations"] if each["score"] >= config.min_score]
        triples = ((p["head_entity"], p["relation"], p["tail_entity"]) for p in proposals)
        rows = list_rows(record["entities"], triples, schema)
        unmatched_trained.difference_update(rows)
        unmatched_withheld -= {row for row, p in zip(rows, proposals, strict=True) if not p["new"]}
        found_types.update(mention["type"] for mention in record["entities"])
        document_count += 1
    fact_counts = Counter((fact.relation, fact.new) for fact in facts)
    table_counts = Counter(name for names in table.facts.values() for name in names)
    row_sets: dict[str, Iterable[Row]] = {
        "examples": usage.trained,
        "fitted": set(usage.trained) - unmatched_trained,
        "excluded": usage.excluded,
        "withheld": usage.withheld,
        "recovered": set(usage.withheld) - unmatched_withheld,
    }
    counts = {field: Counter(row[1] for row in rows) for field, rows in row_sets.items()}
    relations = {}
    for name in schema.relations:
        new_count = fact_counts[name, True]
        relations[name] = relation = RelationReport(
            table_rows=table_counts[name],
            facts=new_count + fact_counts[name, False],
            new_facts=new_count,
            advice=None,
            **{field: counter[name] for field, counter in counts.items()},
        )
        relation.advice = _compose_advice(relation, config.training.min_examples)
    return BuildReport(document_count, relations, sorted(schema.types.keys() - found_types))


def _compose_advice(relation: RelationReport, min_examples: int) -> str | None:
    examples, problems = relation.examples, []
    if is_rare := examples + relation.withheld < min_examples:
        problems.append(f"too few examples ({examples}; {min_examples} or more are advisable)")
    if not relation.facts:
        problems.append("not learned: no fact reaches min_score")
    elif relation.fitted < _MIN_FITTED_FRACTION * examples:
        problems.append(f"not learned: only {relation.fitted} of its examples are extracted")
    if relation.excluded > examples:
        problems.append(f"{relation.excluded:,} rows do not fit its argument types")
        remedy = "widen head_types and tail_types in project.toml"
    elif not problems:
        return None
    elif not is_rare:
        remedy = "check its description and types in project.toml"
    elif relation.table_rows > 2 * examples:
        problems.append(f"few of its {relation.table_rows:,} rows have both names in one document")
        remedy = "add documents about its rows, or aliases for their names"
    else:
        remedy = "add rows to the table"
    return f"{'; '.join(problems)}. To improve it, {remedy}, or {_LABELLING_ADVICE}."
