"""Prediction for NER."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.mention_records import MentionRecord
from relabel_plugin.io.records import ParsedLine, Record, validate_record
from relabel_plugin.tasks.ner.formats import SpanCorpusBuilder
from relabel_plugin.tasks.predictor import LineErrors, RecordPredictor, make_error_record
from relabel_plugin.text import spans
from relabel_plugin.text.language import parse_language
from relabel_plugin.text.orthography import restore_spelling
from relabel_plugin.text.segmentation import iter_sentences

TokenizedSentence = tuple[list[str], list[spans.Span]]  # tokens, and their offsets in the record


@dataclass(frozen=True)
class Entity:
    start: int  # in tokens or characters, as in the input
    end: int
    type: str
    score: float


class NerPredictor(RecordPredictor[list[Entity]]):
    """Replaces a record's `mentions` by the entities of its `tokens` or its `text`."""

    records_per_chunk = 1024

    def predict_text(self, text: str) -> list[Entity]:
        """The entities of a text of any length, with character offsets."""
        return self.predict({"text": text})

    def predict_tokens(self, sentences: Iterable[list[str]]) -> list[list[Entity]]:
        """The sorted, disjoint entities of each sentence, with token offsets."""
        builder, encode = SpanCorpusBuilder(), None
        if tokenizer := getattr(self.network.embedder, "tokenizer", None):
            encode = cache(lambda word: tokenizer.encode(word, add_special_tokens=False))
        for tokens in sentences:
            builder.add_unlabeled_mentions(restore_spelling(tokens, self.language, encode), ())
        corpus = builder.build()
        results: list[list[Entity]] = [[] for _ in corpus.sentences.lengths]
        for entities in self.network.find_entities(corpus):
            lines = corpus.sentences.find_sentence_indices(entities.ranges[:, 0])
            offsets = entities.ranges - corpus.sentences.offsets[lines, None]
            columns = lines, offsets, entities.class_indices, entities.scores
            for line, span, index, score in zip(*(c.tolist() for c in columns), strict=True):
                results[line].append(Entity(span[0], span[1], self.labels[index], round(score, 6)))
        return results

    def count_input_rows(self, prediction: Record) -> int:
        return 1

    def _make_result(self, prediction: Record) -> list[Entity]:
        return [Entity(**mention) for mention in prediction["mentions"]]

    def _predict_chunk(self, lines: list[ParsedLine], errors: LineErrors) -> list[Record]:
        predictions: list[Record] = []
        sentences: list[tuple[list[Record], TokenizedSentence]] = []  # with their output lists
        for line_number, record in lines:
            try:
                if isinstance(record, MalformedRecordError):
                    raise record
                prediction: Record = record | {"mentions": []}
                sentences += [(prediction["mentions"], s) for s in self._split_record(prediction)]
            except MalformedRecordError as error:
                prediction = make_error_record(line_number, error, errors)
            predictions.append(prediction)
        results = self.predict_tokens(tokens for _, (tokens, _) in sentences)
        for (mentions, (_, offsets)), entities in zip(sentences, results, strict=True):
            for entity in entities:
                span = {"start": offsets[entity.start][0], "end": offsets[entity.end - 1][1]}
                mentions.append(vars(entity) | span)
        return predictions

    def _split_record(self, record: Record) -> list[TokenizedSentence]:
        parsed = validate_record(record, MentionRecord)
        content = spans.select_tokens_or_text(parsed.tokens, parsed.text)
        if not isinstance(content, str):
            return [(content, [(index, index + 1) for index in range(len(content))])]
        return list(iter_sentences(content, parse_language(parsed.language, self.language)))
