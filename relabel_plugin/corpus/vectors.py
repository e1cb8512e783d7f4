"""Word vector files, and the keys under which a word is looked up in them."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, open_input, read_lines

Matrix = NDArray[np.float16]
WordSelector = Callable[..., bool]  # called with the keys of each vector, in file order

_TREEBANK_ESCAPES = dict(
    zip("-lrb- -rrb- -lsb- -rsb- -lcb- -rcb- `` ''".split(), '()[]{}""', strict=True)
)


class WordVectors(NamedTuple):
    words: list[str]  # one per row
    matrix: Matrix
    aliases: dict[str, str]  # further keys, each with the word whose row it shares


def get_lookup_keys(word: str) -> tuple[str, ...]:
    """In order of preference, so a lower-cased file requires no setting."""
    normalized = unicodedata.normalize("NFC", word.strip())
    lowered = normalized.lower()
    return word, normalized, lowered, _TREEBANK_ESCAPES.get(lowered, lowered)


def find_lookup_key(word: str, keys: Container[str]) -> str | None:
    return word if word in keys else next((k for k in get_lookup_keys(word) if k in keys), None)


def read_vectors(path: PathLike, required_words: Iterable[str], most_frequent: int) -> WordVectors:
    """The file's first `most_frequent` vectors, and any later ones for `required_words`."""
    required_keys = {key for word in required_words for key in get_lookup_keys(word)}
    selected: dict[str, None] = {}
    aliases: dict[str, str] = {}

    def select_word(*keys: str) -> bool:
        is_required = len(selected) < most_frequent or not required_keys.isdisjoint(keys)
        if is_selected := is_required and keys[0] not in selected:
            selected[keys[0]] = None
            aliases.update(dict.fromkeys(keys[1:], keys[0]))
        return is_selected

    if not Path(path).is_file():
        matrix = _read_spacy_vectors(path, select_word)
    elif ".bin" in Path(path).suffixes:
        matrix = _read_binary_vectors(path, select_word)
    else:
        matrix = _read_text_vectors(path, select_word)
    words = list(selected)
    if not words:
        raise InputError(f"{path}: the file contains no vectors")
    if not (is_finite := np.isfinite(matrix).all(axis=1)).all():
        word = words[is_finite.argmin()]
        raise InputError(f"{path}: the vector of {word!r} has a NaN or a value beyond 65,504")
    return WordVectors(words, matrix, aliases)


def _read_spacy_vectors(name: PathLike, select_word: WordSelector) -> Matrix:
    import spacy  # slow to import

    if not (spacy.util.is_package(str(name)) or Path(name, "config.cfg").is_file()):
        raise InputError(f"{name}: neither a file nor an installed spaCy pipeline")
    vocab = spacy.load(name, enable=[]).vocab
    by_row = groupby(sorted(vocab.vectors.key2row.items(), key=itemgetter(1)), itemgetter(1))
    rows = [row for row, items in by_row if select_word(*(vocab.strings[k] for k, _ in items))]
    return _to_float16(vocab.vectors.data[rows])


def _read_binary_vectors(path: PathLike, select_word: WordSelector) -> Matrix:
    """word2vec's format: a header line, then each word, a space and its float32 values."""
    with open_input(path, "rb") as stream:
        header = stream.readline(100).split()
        if len(header) != 2 or not all(map(bytes.isdigit, header)) or not int(header[1]):
            raise InputError(f"{path}: not a word2vec binary file, which starts with two numbers")
        count, dim = map(int, header)
        entry = re.compile(rb"\n?([^ ]*) (.{%d})" % (4 * dim), re.DOTALL)
        buffer, offset, vectors = b"", 0, []
        for index in range(count):
            if not (match := entry.match(buffer, offset)):
                buffer = buffer[offset:] + stream.read(1 << 22)
                if not (match := entry.match(buffer)):
                    raise InputError(f"{path}: truncated within vector {index + 1:,} of {count:,}")
            offset = match.end()
            if select_word(match[1].decode(errors="replace")):  # word2vec truncates long words
                vectors.append(match[2])
    return _to_float16(np.frombuffer(b"".join(vectors), "<f4").reshape(-1, dim))


def _read_text_vectors(path: PathLike, select_word: WordSelector) -> Matrix:
    """GloVe, fastText and word2vec text. Only the values of selected words are parsed."""
    lines = ((number, line) for number, line in read_lines(path) if not line.isspace())
    if (first := next(lines, None)) is None:
        raise InputError(f"{path}: the file is empty")
    header = first[1].partition(" #")[0].split()
    has_header = len(header) == 2 and all(map(str.isdecimal, header))
    dim = int(header[1]) if has_header else len(first[1].split()) - 1
    if dim < 1:
        raise InputError(f"{path}:{first[0]}: expected a word and then numbers")

    def iter_selected_lines() -> Iterator[tuple[int, str]]:
        row_count = 0
        for line_number, line in chain([] if has_header else [first], lines):
            row_count += 1
            word, _, values = line.replace("\t", " ").partition(" ")
            if not _has_multiword_key(values, dim) and select_word(word):
                yield line_number, values
        if has_header and row_count < int(header[0]):
            raise InputError(
                f"{path}:{first[0]}: the header says {int(header[0]):,} vectors, and the file "
                f"has {row_count:,}; it is truncated"
            )

    chunks = [_parse_values(path, chunk, dim) for chunk in chunked(iter_selected_lines(), 10_000)]
    return np.concatenate(chunks or [np.empty((0, dim), np.float16)])


def _to_float16(matrix: np.ndarray) -> Matrix:
    with np.errstate(over="ignore"):  # `read_vectors` reports overflow
        return matrix.astype(np.float16)


def _has_multiword_key(values: str, dim: int) -> bool:
    """A few keys in GloVe 840B contain a space. No token matches them."""
    try:
        float(values[: values.find(" ")])
    except ValueError:
        return len(values.split()) > dim
    return False


def _parse_values(path: PathLike, lines: list[tuple[int, str]], dim: int) -> Matrix:
    try:
        rows = [values.strip() or "missing" for _, values in lines]
        matrix = np.loadtxt(rows, np.float32, comments=None, ndmin=2)
        if matrix.shape == (len(lines), dim):
            return _to_float16(matrix)
    except ValueError:
        pass
    if len(lines) > 1:  # locate the invalid line
        return np.concatenate([_parse_values(path, [line], dim) for line in lines])
    line_number, values = lines[0]
    count = len(values.split())
    found = count if count != dim else "a value that is not a number"
    raise InputError(f"{path}:{line_number}: expected a word and {dim} numbers, found {found}")
