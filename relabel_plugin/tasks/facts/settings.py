"""The tuned constants of the `facts` task. An archive stores them."""

import msgspec

from relabel_plugin.errors import check_range


class PairSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A config's `dataset_reader.pairs`."""

    max_tokens: int = 360  # of a window; BERT's 512 subwords hold about that many
    max_mentions: int = 72  # of a window, which bounds its pairs
    max_occurrences: int = 6  # the closest pairs of mentions that represent a pair of entities

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            check_range(f"dataset_reader.pairs.{name}", getattr(self, name), 1)
