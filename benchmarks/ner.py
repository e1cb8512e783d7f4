"""The figures of docs/ner.md: `python benchmarks/ner.py DATA OUT [VARIANT ...]`.

DATA holds ner/NAME, each with train, train_true, dev and test as .jsonl.gz. No run is given dev
labels. It runs on one thread, and resumes.
"""

import argparse
import random
import shutil
import time
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import torch
from common import format_values, print_row, train_quietly

import relabel_plugin
from relabel_plugin.io.files import read_json, read_json_lines, write_json

CORPORA = ("bc5cdr", "wikigold", "conll", "crowd", "expert", "hausa", "estonian")
TAGGER_CORPORA = ("conll", "crowd", "expert")  # the default tagger was trained on their text
VARIANTS = {
    "posterior": {},
    "reviewed": {},  # trained again after a review of the `posterior` run
    "none": {"relabeler": "none", "tagger": "none"},
    "student": {},  # `ner_student` on the corrected labels of the `posterior` run
    "spacy": {},
    "case": {},  # the first seed's `posterior` model, on each of `SPELLINGS`
}
SPELLINGS = {
    "as written": str,
    "capitals": str.upper,
    "lower case": str.lower,
    "ligatures": lambda word: word.replace("fi", "\ufb01").replace("fl", "\ufb02"),
}
CASE_SENTENCE_COUNT = 500
DECISION_COUNT, ITEMS_PER_REQUEST = 300, 25
SPACY_MIN_EPOCHS, SPACY_MIN_STEPS, SPACY_BATCH_SIZE = 8, 1000, 32


def read_spans(path: Path) -> dict[tuple[int, int, int], str]:
    """Labels by (line, start, end)."""
    return {
        (line, mention["start"], mention["end"]): mention["labels"][-1]
        for line, record in enumerate(read_json_lines(path))
        for mention in record["mentions"]
    }


def compute_f1(predicted: dict, gold: dict) -> float:
    return 200 * len(predicted.items() & gold.items()) / (len(predicted) + len(gold))


def simulate_review(run: Path, truth: dict) -> None:
    """Each item gets its true type or O. No span is added or resized."""
    review = relabel_plugin.open_review(run)
    while count := min(DECISION_COUNT - len(review.decisions), ITEMS_PER_REQUEST):
        for item in review.get_next_items(count):
            review.add_decision(
                item["id"], truth.get((item["line"], item["start"], item["end"]), "O")
            )


def score_spacy(files: Path, split: str, seed: int) -> float:
    """spaCy's default NER, after its last epoch."""
    import spacy
    from spacy.tokens import Doc, Span
    from spacy.training import Example

    spacy.util.fix_random_seed(seed)
    nlp, examples = spacy.blank("en"), []
    nlp.add_pipe("ner")
    for record in read_json_lines(files / "train.jsonl.gz"):
        doc = Doc(nlp.vocab, record["tokens"])
        doc.ents = [Span(doc, m["start"], m["end"], m["labels"][-1]) for m in record["mentions"]]
        examples.append(Example(Doc(nlp.vocab, record["tokens"]), doc))
    optimizer = nlp.initialize(lambda: examples)
    for _ in range(max(SPACY_MIN_EPOCHS, SPACY_MIN_STEPS * SPACY_BATCH_SIZE // len(examples))):
        random.shuffle(examples)
        for batch in spacy.util.minibatch(examples, SPACY_BATCH_SIZE):
            nlp.update(batch, sgd=optimizer, drop=0.1)
    path = files / f"{split}.jsonl.gz"
    docs = nlp.pipe(Doc(nlp.vocab, record["tokens"]) for record in read_json_lines(path))
    predicted = {(i, e.start, e.end): e.label_ for i, doc in enumerate(docs) for e in doc.ents}
    return compute_f1(predicted, read_spans(path))


def score_case_variants(run: Path, path: Path) -> dict[str, float]:
    """F1 on the first sentences of `path`, with their spelling changed."""
    sentences = [record["tokens"] for record in islice(read_json_lines(path), CASE_SENTENCE_COUNT)]
    gold = {key: label for key, label in read_spans(path).items() if key[0] < len(sentences)}
    model, scores = relabel_plugin.load(run), {}
    for name, convert in SPELLINGS.items():
        results = model.predict_tokens(list(map(convert, tokens)) for tokens in sentences)
        predicted = {(i, e.start, e.end): e.type for i, row in enumerate(results) for e in row}
        scores[name] = compute_f1(predicted, gold)
    return scores


def run_variant(files: Path, out: Path, variant: str, seed: int, split: str) -> dict[str, float]:
    run = out / files.name / f"{variant}-{seed}"
    if (scores_path := run.with_suffix(".json")).exists():
        return read_json(scores_path)
    if variant == "spacy":
        write_json(scores_path, {"F1": score_spacy(files, split, seed)})
        return read_json(scores_path)
    if variant == "case":
        run_variant(files, out, "posterior", 1, split)
        return score_case_variants(run.with_name("posterior-1"), files / f"{split}.jsonl.gz")
    truth = read_spans(files / "train_true.jsonl.gz")
    arguments = {"train": files / "train.jsonl.gz", "test": files / f"{split}.jsonl.gz"}
    arguments |= {"feature_cache": out / "feature_cache", "seed": seed, **VARIANTS[variant]}
    if files.name in TAGGER_CORPORA:
        arguments["tagger"] = "none"
    config, first_run = "ner", run.with_name(f"posterior-{seed}")
    if variant in ("reviewed", "student"):
        run_variant(files, out, "posterior", seed, split)
    if variant == "reviewed":
        simulate_review(first_run, truth)
        arguments["verified"] = first_run / "review.jsonl"
    if variant == "student":
        config, arguments["train"] = "ner_student", first_run / "relabeled.jsonl"
    shutil.rmtree(run, ignore_errors=True)
    start = time.process_time()
    keeps_archive = seed == 1 and variant in ("posterior", "student")  # for `case` and the speed
    with nullcontext() if keeps_archive else patch("allennlp.commands.train.archive_model"):
        metrics = train_quietly(config, run, **arguments).read_metrics()
    scores = {
        name.capitalize(): 100 * metrics[f"test_{name}"] for name in ("f1", "precision", "recall")
    }
    scores["label F1"] = compute_f1(read_spans(run / "relabeled.jsonl"), truth)
    write_json(scores_path, scores | {"CPU seconds": time.process_time() - start})
    shutil.rmtree(run / "embedder")
    return read_json(scores_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("variants", nargs="*", default=VARIANTS, help=", ".join(VARIANTS))
    parser.add_argument("--corpora", nargs="+", default=CORPORA, choices=CORPORA)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--split", default="test", choices=["dev", "test"], help="dev for tuning")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for corpus in options.corpora:
        files = options.data / "ner" / corpus
        for variant in options.variants:
            runs = [
                run_variant(files, options.out, variant, s, options.split) for s in options.seeds
            ]
            cells = (f"{name} {format_values([run[name] for run in runs])}" for name in runs[0])
            print_row(corpus, variant, *cells)


if __name__ == "__main__":
    main()
