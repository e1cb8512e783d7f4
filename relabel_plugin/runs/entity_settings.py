"""The section `[training.entities]` of project.toml."""

from typing import Annotated

import msgspec
from msgspec import Meta

Fraction = Annotated[float, Meta(gt=0, le=1)]
Count = Annotated[int, Meta(ge=1)]


class EntitySettings(msgspec.Struct, forbid_unknown_fields=True):
    max_characters: Count = 1_200_000  # of the NER corpus; more documents are sampled
    min_names: Count = 5  # with fewer distinct names in the corpus, no NER model is trained
    tagger: str = "dslim/distilbert-NER"  # labels the names that the table lacks; "" for none
    tagger_language: str = "en"
    probes_per_type: Count = 100  # the distinct names on which the tagger is compared
    min_agreement: Fraction = 0.5  # with the table, for a type or a class of the tagger
    min_class_names: Count = 3  # that the tagger and the table must both find
    min_type_fraction: Fraction = 0.4  # of a class's most frequent type, for a further candidate
