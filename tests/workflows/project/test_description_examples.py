from relabel_plugin.kb.schema import Schema
from relabel_plugin.workflows.project.description_examples import add_description_examples
from tests.tasks.facts.helpers import SCHEMA, make_document

TYPES = {"Ada": "person", "Oslo": "city", "Ben": "person"}
RECORD = make_document("Ada and Ben are from Oslo.", TYPES, [["Ada", "born_in", "Oslo"]])


def test_examples_state_descriptions_with_names_of_right_types():
    first, *generated = add_description_examples([RECORD], Schema(SCHEMA), min_examples=1)
    assert first is RECORD
    relations = []
    for record in generated:
        assert record["training_only"]
        spans = {entity["id"]: entity["mentions"][0] for entity in record["entities"]}
        for head, relation, tail in record["facts"]:
            names = [record["text"][slice(*spans[key])] for key in (head, tail)]
            sentence = record["text"][spans[head][0] : spans[tail][1]]
            assert sentence == f" {SCHEMA[relation].description} ".join(names)
            assert list(map(TYPES.get, names)) == ["person", *SCHEMA[relation].tail_types]
            relations.append(relation)
    assert relations.count("spouse") > relations.count("born_in") > 0


def test_examples_are_omitted_without_rare_relation():
    schema = Schema({"born_in": SCHEMA["born_in"]})
    assert list(add_description_examples([RECORD], schema, min_examples=1)) == [RECORD]
