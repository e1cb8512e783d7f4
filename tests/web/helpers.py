"""A review server that can delay its answers, a driver for its page, and small runs."""

import json
import re
import threading

import numpy as np
from playwright.sync_api import expect
from werkzeug.serving import make_server

import relabel_plugin
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.stored_corpus import save_corpus
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.web.server import create_app
from tests.helpers import read_jsonl, write_jsonl

READING_DELAY_MS = 400
SENTENCE = "Killing Joke played in New York with Ada Quill today"

expect.set_options(timeout=30_000)


class DelayedServer:
    """While `writes_allowed` is clear, a write waits before it reaches the review."""

    def __init__(self, run):
        self.run, self.writes_allowed = run, threading.Event()
        self.writes_allowed.set()
        self._server = make_server("127.0.0.1", 0, self._handle_request, threaded=True)
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01])
        self.restart("first")
        self._thread.start()

    def restart(self, token):
        self.review = relabel_plugin.open_review(self.run, reviewer="ada")
        self.url = f"http://127.0.0.1:{self._server.port}/{token}/"
        self._app = create_app(self.review, token)

    def stop(self):
        self.writes_allowed.set()
        self._server.shutdown()
        self._thread.join()

    def read_lines(self):
        return read_jsonl(self.run.review_path) if self.run.review_path.exists() else []

    def read_labels(self):
        """By example id, as they are on disk."""
        review = relabel_plugin.open_review(self.run)
        return {review.corpus.get_example_id(i): label for i, label in review.decisions.items()}

    def _handle_request(self, environ, start_response):
        if environ["PATH_INFO"].endswith(("/decisions", "/undo")):
            self.writes_allowed.wait()
        return self._app(environ, start_response)


class ReviewPage:
    """The page's clock stands still, so that no test depends on the machine's speed."""

    def __init__(self, page, url):
        self.page, self.locate = page, page.locator
        self.status, self.ignored = page.locator("#status"), page.locator("#ignored-input")
        self.question = page.locator(".question")
        page.goto(url)
        self.wait_until_ready()

    def wait_until_shown(self):
        expect(self.locate("body:not(.waiting) #content > *").first).to_be_attached()

    def wait_until_ready(self):
        self.wait_until_shown()
        self.page.clock.run_for(READING_DELAY_MS)
        expect(self.locate("body")).to_have_attribute("aria-busy", "false")

    def press_keys(self, *keys):
        """Waits after each key, as a reader does."""
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_ready()

    def type_keys(self, *keys, interval_ms=0):
        """Does not wait for the page."""
        for key in keys:
            self.page.keyboard.press(key)
            self.page.clock.run_for(interval_ms)

    def pick_label(self, text):
        self.type_keys("/", *text)
        self.press_keys("Enter")

    def click(self, selector, **options):
        self.locate(selector).first.click(**options)
        self.wait_until_ready()


def make_span_run(directory):
    """Three lines of `SENTENCE`. The run labels "Ada Quill" PER, and "Killing Joke" O."""
    mentions = [
        {"start": 0, "end": 1, "labels": ["MISC"]},
        {"start": 4, "end": 6, "labels": ["LOC"]},
    ]
    run, classes = RunDirectory(directory), ["LOC", "MISC", "O", "PER"]
    directory.mkdir()
    records = [{"tokens": [*SENTENCE.split(), str(n)], "mentions": mentions} for n in range(3)]
    records.append({"tokens": ["Bo"], "mentions": [{"start": 0, "end": 1, "labels": ["PER"]}]})
    path = write_jsonl(directory / "train.jsonl", records)
    corpus = TASKS["ner"].make_parser({}).read_corpus(path)
    proposals = corpus.sentences.offsets[:3, None, None] + np.array([[0, 2], [7, 9]])
    corpus = corpus.add_ranges(proposals.reshape(-1, 2)).sort_examples()
    config = {"dataset_reader": "ner", "model": {}, "train_data_path": str(path)}
    run.config_path.write_text(json.dumps(config))
    run.metrics_path.write_text("{}")
    labels = np.array([classes.index(x) for x in ["MISC", "O", "LOC", "PER"] * 3 + ["PER"]])
    probs = 0.02 + 0.92 * np.eye(len(classes))[labels]
    label_sets = np.array([np.isin(classes, names) for names in corpus.label_sets])
    embeddings = np.random.default_rng(0).normal(size=(len(corpus), 32))[corpus.get_name_ids()]
    set_ids, links = (corpus.candidate_set_ids, corpus.known_set_ids), corpus.get_link_ids()
    arrays = ExampleArrays(
        classes, label_sets, *set_ids, labels, probs, probs, embeddings, links, corpus.ranges
    )
    arrays.save(run.examples_directory)
    save_corpus(corpus, run.corpus_directory)
    return run


def make_fact_record(document_id, marked_text, relation, score):
    """The text and its record. Brackets mark mentions, and the first two are the fact's."""
    text, entities, numbers = re.sub(r"[][]", "", marked_text), [], {}
    for index, match in enumerate(re.finditer(r"\[(.*?)\]", marked_text)):
        start, name = match.start() - 2 * index, match[1]
        entity = {"start": start, "end": start + len(name), "text": name, "score": 0.9}
        entity["type"] = "city" if name.endswith("wick") else "person"
        entities.append(entity | {"kb_ids": [], "entity": numbers.setdefault(name, len(numbers))})
    head, tail, *_ = entities
    start = text.rfind(". ", 0, head["start"]) + 2 if ". " in text[: head["start"]] else 0
    end = text.index(".", tail["end"]) + 1
    fact = {"relation": relation, "score": score, "new": True}
    evidence = {"start": start, "end": end, "text": text[start:end], "weight": 1.0}
    for role, entity in (("head", head), ("tail", tail)):
        fact |= {role: entity["text"], f"{role}_type": entity["type"], f"{role}_ids": []}
        fact[f"{role}_entity"] = entity["entity"]
        evidence[f"{role}_span"] = [entity["start"], entity["end"]]
    relations = [fact | {"evidence": [evidence]}]
    return text, {"id": document_id, "entities": entities, "relations": relations}
