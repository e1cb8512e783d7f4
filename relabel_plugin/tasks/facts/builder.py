"""Building a `PairCorpus` from records."""

from array import array
from functools import cache
from itertools import product

import numpy as np
from more_itertools import map_reduce

from relabel_plugin.corpus.arrays import SentencesBuilder, make_id_map
from relabel_plugin.formats.fact_records import NA, DocumentRecord, parse_record
from relabel_plugin.io.records import Record
from relabel_plugin.io.skipped_rows import SkippedRows
from relabel_plugin.kb.schema import RelationSchema
from relabel_plugin.tasks.facts.corpus import PairCorpus
from relabel_plugin.tasks.facts.settings import PairSettings
from relabel_plugin.tasks.facts.windows import Window, iter_windows
from relabel_plugin.text.language import DEFAULT_LANGUAGE, infer_text_language, parse_language

_Labels = dict[tuple[str, str], dict[str, bool]]  # see `DocumentRecord.collect_labels`


class PairCorpusBuilder:
    """schema: a pair whose types fit none of its relations is omitted. If empty, none is.

    language: of the records that declare none.
    """

    def __init__(
        self,
        schema: dict[str, RelationSchema],
        settings: PairSettings,
        language: str = DEFAULT_LANGUAGE,
    ) -> None:
        self.labels: set[str] = set()
        self.sentences = SentencesBuilder()
        self._schema, self._settings, self._language = schema, settings, language
        self._permits = cache(
            lambda *types: not schema or any(r.permits(*types) for r in schema.values())
        )
        self._set_ids = make_id_map()
        self._examples = array("q")  # head, tail, candidate set, known set, verified
        self._mentions = array("q")  # token range, sentence, character ranges
        self._entities: list[tuple] = []  # window, mention count, score, id, type
        self._windows: list[tuple] = []  # document, start, text
        self._document_ids: list[str] = []
        self._is_training_only: list[bool] = []
        self._unpaired_fact_count = 0

    def add_record(self, line_number: int, record: Record) -> None:
        document = parse_record(record)
        labels = document.collect_labels()
        for (head, tail), own in list(labels.items()):
            for relation, is_verified in list(own.items()):
                if relation in self._schema and self._schema[relation].symmetric:
                    reverse = labels.setdefault((tail, head), {})
                    reverse.pop(NA, None)
                    reverse[relation] = is_verified or reverse.get(relation, False)
        language = parse_language(document.language, self._language)
        language = infer_text_language(document.text) if language == DEFAULT_LANGUAGE else language
        limits, unpaired = (self._settings.max_tokens, self._settings.max_mentions), dict(labels)
        for window in iter_windows(document, language, *limits):
            self._add_window(document, window, labels, unpaired)
        self._unpaired_fact_count += sum(len(own.keys() - {NA}) for own in unpaired.values())
        self._document_ids.append(str(line_number if document.id is None else document.id))
        self._is_training_only.append(document.training_only)

    def build(self) -> PairCorpus:
        examples = np.asarray(self._examples).reshape(-1, 5)
        mentions = np.asarray(self._mentions).reshape(-1, 7)
        windows, counts, scores, ids, types = ([e[i] for e in self._entities] for i in range(5))
        documents, starts, texts = ([p[i] for p in self._windows] for i in range(3))
        return PairCorpus(
            sentences=self.sentences.build(),
            label_sets=list(self._set_ids),
            candidate_set_ids=examples[:, 2],
            known_set_ids=examples[:, 3],
            verified=examples[:, 4] > 0,
            skipped_rows=SkippedRows(retained_count=len(self._document_ids)),
            pairs=examples[:, :2],
            entity_windows=np.array(windows, np.int64),
            entity_scores=np.array(scores, np.float32),
            entity_ids=ids,
            entity_types=types,
            mention_counts=np.array(counts, np.int64),
            mention_tokens=mentions[:, :2],
            mention_characters=mentions[:, 3:],
            mention_sentences=mentions[:, 2],
            window_documents=np.array(documents, np.int64),
            window_starts=np.array(starts, np.int64),
            window_texts=texts,
            document_ids=self._document_ids,
            is_training_only=np.array(self._is_training_only, bool),
            schema=self._schema,
            settings=self._settings,
            unpaired_fact_count=self._unpaired_fact_count,
        )

    def _add_window(
        self, document: DocumentRecord, window: Window, labels: _Labels, unpaired: _Labels
    ) -> None:
        """Removes its pairs from `unpaired`. A window without a pair is not stored."""
        groups = map_reduce(window.mentions, lambda mention: mention.entity_index)
        new_indices = {m.entity_index for m in window.mentions[window.repeated_count :]}
        entities = [
            (row, str(document.entities[i].id), document.entities[i].type, i in new_indices)
            for row, i in enumerate(groups, len(self._entities))
        ]
        size, unlabeled = len(self._examples), self._set_ids[(NA,)]
        for (head, head_id, head_type, is_new), (tail, tail_id, tail_type, is_tail_new) in product(
            entities, repeat=2
        ):
            if (
                head == tail
                or not (is_new or is_tail_new)
                or not self._permits(head_type, tail_type)
            ):
                continue
            if (own := labels.get((head_id, tail_id))) is None:
                self._examples.fromlist([head, tail, unlabeled, unlabeled, False])
                continue
            unpaired.pop((head_id, tail_id), None)
            self.labels.update(own)
            for label, is_verified in own.items():
                set_ids = self._set_ids[(label,)], self._set_ids[tuple(sorted(own))]
                self._examples.fromlist([head, tail, *set_ids, is_verified])
        if len(self._examples) == size:
            return
        index = self.sentences.add_sentence(window.tokens)
        text = document.text[window.start : window.end]
        self._windows.append((len(self._document_ids), window.start, text))
        for entity_index, mentions in groups.items():
            entity = document.entities[entity_index]
            self._entities.append((index, len(mentions), entity.score, str(entity.id), entity.type))
            for m in mentions:
                self._mentions.fromlist([m.start, m.end, m.sentence_index, *m.characters])
