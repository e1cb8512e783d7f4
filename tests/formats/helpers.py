"""Small files in each format, written without the package's writers."""

import json

from relabel_plugin.formats.edits import Edit
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from relabel_plugin.tasks.relations.formats import RelationParser
from relabel_plugin.workflows.convert import write_corrected_corpus


def read_mentions(path, **options):
    """The name and first label of each usable mention."""
    corpus = TypingParser(**options).read_corpus(path)
    examples = map(corpus.serialize_example, range(len(corpus)))
    return [(e["text"][slice(*e["spans"][0])], e["given"][0]) for e in examples]


def read_facts(path, **options):
    """The head, relation and tail of each bag."""
    corpus = RelationParser(**options).read_corpus(path)
    examples = list(map(corpus.serialize_example, range(len(corpus))))
    names = [[e["text"][slice(*span)] for span in e["spans"]] for e in examples]
    return [(head, e["given"][0], tail) for e, (head, tail) in zip(examples, names, strict=True)]


def correct_file(parser, path, output, correct_records):
    """Apply the edits by which `correct_records` changes the records. Returns the warnings."""
    lines, records, edits = list(parser.parse_lines(path)), list(parser.read_records(path)), {}
    correct_records(records)
    for position, ((number, old), new) in enumerate(zip(lines, records, strict=True)):
        index = [n for n, _ in lines[:position]].count(number)
        for edit in list_edits(old, new) if old != new else ():
            edits.setdefault(number, []).append(edit._replace(record_index=index))
    warnings = write_corrected_corpus(parser, path, edits, output, None).losses
    removal_count = sum(not edit.is_entity for own in edits.values() for edit in own)
    assert warnings.pop("`non_entities` marks", 0) == removal_count
    return warnings


def list_edits(old, new):
    if "h" in old:
        mark = "verified" if new.get("verified") else None
        return [Edit(new["relation"], mark, new["relation"] != old["relation"])]
    labels = {(m["start"], m["end"]): m["labels"] for m in new["mentions"]}
    edits = []
    for index, mention in enumerate(old["mentions"]):
        if (own := labels.pop((mention["start"], mention["end"]), None)) is None:
            edits.append(Edit("O", mention_index=index, is_entity=False))
        elif own != mention["labels"]:
            edits.append(Edit(own[-1], mention_index=index))
    return edits + [Edit(own[-1], span=span) for span, own in labels.items()]


def write_text(path, content):
    path.write_bytes(content.encode())
    return path


def count_utf16_units(text):
    return len(text.encode("utf-16-le")) // 2


# Each function takes a text, its (start, end, label) spans, and its (head, tail, label) relations.


def make_prodigy_task(text, spans, relations=()):
    tokens, start = [], 0
    for index, word in enumerate(text.split(" ")):
        tokens.append({"text": word, "start": start, "end": start + len(word), "id": index})
        start += len(word) + 1
    objects = [
        {"start": s, "end": e, "label": label}
        | {"token_start": text[:s].count(" "), "token_end": text[:e].count(" ")}
        for s, e, label in spans
    ]
    links = [
        {"head": objects[h]["token_end"], "child": objects[t]["token_end"], "label": label}
        | {"head_span": objects[h], "child_span": objects[t]}
        for h, t, label in relations
    ]
    task = {"text": text, "_input_hash": -7, "tokens": tokens, "spans": objects, "answer": "accept"}
    return task | ({"relations": links} if links else {})


def make_doccano_example(text, spans, relations=()):
    entities = [
        {"id": 10 + index, "label": label}
        | {"start_offset": count_utf16_units(text[:s]), "end_offset": count_utf16_units(text[:e])}
        for index, (s, e, label) in enumerate(spans)
    ]
    links = [
        {"id": index, "from_id": 10 + h, "to_id": 10 + t, "type": label}
        for index, (h, t, label) in enumerate(relations)
    ]
    return {"id": 1, "text": text, "entities": entities, "relations": links, "Comments": []}


def make_doccano_triples(text, spans, relations=()):
    triples = [[count_utf16_units(text[:s]), count_utf16_units(text[:e]), x] for s, e, x in spans]
    return {"id": 1, "text": text, "label": triples}


def make_label_studio_task(text, spans, relations=()):
    results = [
        {"id": f"x{index}", "from_name": "ner", "to_name": "body", "type": "labels"}
        | {"value": {"start": s, "end": e, "text": text[s:e], "labels": [label]}}
        for index, (s, e, label) in enumerate(spans)
    ]
    results += [
        {"from_id": f"x{h}", "to_id": f"x{t}", "type": "relation"}
        | {"direction": "right", "labels": [label]}
        for h, t, label in relations
    ]
    annotation = {"id": 3, "result": results, "was_cancelled": False, "lead_time": 4.25}
    return {"id": 1, "data": {"ref": "a/b", "body": text}, "annotations": [annotation]}


def write_documents(directory, name, documents):
    """`documents` holds the arguments of the functions above. Returns the corpus's path."""
    path = directory / name
    if name == "brat":
        path.mkdir()
        for index, (text, spans, *relations) in enumerate(documents):
            lines = [f"T{i}\t{x} {s} {e}\t{text[s:e]}\n" for i, (s, e, x) in enumerate(spans, 1)]
            lines += [
                f"R{i}\t{label} Arg1:T{h + 1} Arg2:T{t + 1}\t\n"
                for i, (h, t, label) in enumerate(*relations or [()], 1)
            ]
            write_text(path / f"{index}.txt", text)
            write_text(path / f"{index}.ann", "".join(lines))
        return path
    if name == "pubtator":
        lines = []
        for index, (text, spans, *relations) in enumerate(documents):
            lines += [f"{index}|t|{text}", f"{index}|a|"]
            lines += [
                f"{index}\t{s}\t{e}\t{text[s:e]}\t{x}\tD{i}" for i, (s, e, x) in enumerate(spans)
            ]
            lines += [f"{index}\t{x}\tD{h}\tD{t}" for h, t, x in (relations or [()])[0]]
            lines.append("")
        return write_text(path, "\n".join(lines))
    if name == "label_studio":
        tasks = [make_label_studio_task(*document) for document in documents]
        return write_text(path, json.dumps(tasks, indent=2))
    make_object = {
        "prodigy": make_prodigy_task,
        "doccano": make_doccano_example,
        "doccano_triples": make_doccano_triples,
    }[name]
    objects = [make_object(*document) for document in documents]
    for index, task in enumerate(objects if name == "prodigy" else ()):
        task["_input_hash"] = index
    return write_text(path, "".join(json.dumps(o, ensure_ascii=False) + "\r\n" for o in objects))
