"""Prediction for entity typing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from relabel_plugin.corpus.mentions import MentionCorpus, MentionCorpusBuilder
from relabel_plugin.errors import InvalidExampleError, MalformedRecordError
from relabel_plugin.formats.mention_records import MentionFields, parse_record
from relabel_plugin.io.records import ParsedLine, Record
from relabel_plugin.tasks.predictor import LineErrors, RecordPredictor, make_error_record

TOP_TYPE_COUNT = 5


@dataclass(frozen=True)
class TypedMention:
    start: int  # in tokens or characters, as in the input
    end: int
    type: str
    score: float
    top: dict[str, float]  # in descending order of score


class TypingPredictor(RecordPredictor[list[TypedMention]]):
    """Adds `type`, `score` and the `top` types to each mention."""

    records_per_chunk = 2048

    def predict_text(self, text: str, spans: Iterable[tuple[int, int]]) -> list[TypedMention]:
        """Predict the types of the mentions at these character offsets."""
        mentions = [{"start": int(start), "end": int(end)} for start, end in spans]
        return self.predict({"text": text, "mentions": mentions})

    def count_input_rows(self, prediction: Record) -> int:
        return len(prediction.get("mentions", ())) or 1

    def _make_result(self, prediction: Record) -> list[TypedMention]:
        return [
            TypedMention(
                m["start"],
                m["end"],
                m["type"],
                m["score"],
                {t["type"]: t["score"] for t in m["top"]},
            )
            for m in prediction["mentions"]
        ]

    def _predict_chunk(self, lines: list[ParsedLine], errors: LineErrors) -> list[Record]:
        builder = MentionCorpusBuilder()
        predictions: list[Record] = []
        valid_outputs: list[Record] = []  # the output mentions, in corpus order
        for line_number, record in lines:
            try:
                if isinstance(record, MalformedRecordError):
                    raise record
                tokens, mentions = parse_record(record, self.language)
            except MalformedRecordError as error:
                predictions.append(make_error_record(line_number, error, errors))
                continue
            outputs = [dict(mention) for mention in record["mentions"]]
            for output, mention in zip(outputs, mentions, strict=True):
                if isinstance(mention, InvalidExampleError):
                    errors.append((line_number, mention))
                    output["error"] = str(mention)
                else:
                    valid_outputs.append(output)
            builder.add_unlabeled_mentions(
                tokens, (m for m in mentions if isinstance(m, MentionFields))
            )
            predictions.append(record | {"mentions": outputs})
        for output, top in zip(valid_outputs, self._iter_top_types(builder.build()), strict=True):
            output.update(top[0], top=top)
        return predictions

    def _iter_top_types(self, corpus: MentionCorpus) -> Iterator[list[Record]]:
        labels = self.labels
        for _, prediction in self.network.predict_in_batches(corpus, np.arange(len(corpus))):
            top = self.network.compute_ranking_scores(prediction).topk(
                min(TOP_TYPE_COUNT, len(labels))
            )
            all_scores = top.values.cpu().double().exp().round(decimals=6).tolist()
            for indices, scores in zip(top.indices.tolist(), all_scores, strict=True):
                pairs = zip(indices, scores, strict=True)
                yield [{"type": labels[index], "score": score} for index, score in pairs]
