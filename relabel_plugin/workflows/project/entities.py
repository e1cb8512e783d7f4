"""The steps of a build that concern entities: the training data of both models."""

from relabel_plugin.io.records import Record
from relabel_plugin.kb.fact_index import Argument, FactIndex


def make_facts_record(
    document_id: str | int, text: str, mentions: list[Record], fact_index: FactIndex
) -> Record:
    """A record of the `facts` task. `mentions` are the `entities` of `EntityFinder`.

    An entity's id is its `entity` number, as a string.
    """
    groups: dict[str, list[Record]] = {}
    for mention in mentions:
        groups.setdefault(str(mention["entity"]), []).append(mention)
    entities = [
        {
            "id": entity_id,
            "type": group[0]["type"],
            "mentions": [[mention["start"], mention["end"]] for mention in group],
            "score": max(mention["score"] for mention in group),
        }
        for entity_id, group in groups.items()
    ]
    arguments = [Argument(g[0].get("kb_ids", ()), g[0].get("value")) for g in groups.values()]
    ids = list(groups)
    facts = [[ids[h], relation, ids[t]] for h, relation, t in fact_index.find_facts(arguments)]
    return {"id": document_id, "text": text, "entities": entities, "facts": facts}
