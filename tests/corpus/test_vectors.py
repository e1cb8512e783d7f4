import numpy as np
import pytest
import spacy

from relabel_plugin.corpus.vectors import read_vectors
from relabel_plugin.errors import InputError

GLOVE = "the 1 0\n( 0 1\n. . . 9 9\noslo 2 2\nrare 3 3\n"


@pytest.mark.parametrize(
    "content", [GLOVE, "5 2 #a comment\n" + GLOVE, GLOVE.replace("\n", " \r\n")]
)
def test_read_vectors_keeps_frequent_and_required_words(tmp_path, content):
    (tmp_path / "v").write_bytes(content.encode())
    words, vectors, _ = read_vectors(tmp_path / "v", ["Oslo"], most_frequent=2)
    assert (words, vectors.tolist()) == (["the", "(", "oslo"], [[1, 0], [0, 1], [2, 2]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x 1 2 3", "v:6: expected a word and 2 numbers, found 3"),
        ("x 1", "v:6: expected a word and 2 numbers, found 1"),
        ("x", "v:6: expected a word and 2 numbers, found 0"),
        ("x 1 two", "v:6: .* not a number"),
        ("x 1 nan", "the vector of 'x' has a NaN"),
    ],
)
def test_read_vectors_names_invalid_line(tmp_path, line, message):
    (tmp_path / "v").write_text(GLOVE + line + "\n")
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / "v", [], most_frequent=10)


def test_read_vectors_rejects_fewer_rows_than_header_says(tmp_path):
    (tmp_path / "v").write_text("6 2\n" + GLOVE)
    with pytest.raises(InputError, match="v:1: the header says 6 vectors, and the file has 5"):
        read_vectors(tmp_path / "v", [], most_frequent=1)


def test_read_vectors_parses_word2vec_binary(tmp_path):
    rows = {"the": [1, 0.5], "Köln": [8.627, 2]}  # 8.627 holds a newline byte
    body = b"".join(f"{w} ".encode() + np.float32(v).tobytes() + b"\n" for w, v in rows.items())
    (tmp_path / "v.bin").write_bytes(b"2 2\n" + body)
    words, vectors, _ = read_vectors(tmp_path / "v.bin", [], most_frequent=10)
    assert (words, vectors.tolist()) == (list(rows), np.float16(list(rows.values())).tolist())
    (tmp_path / "v.bin").write_bytes(b"2 2\n" + body[:-3])
    with pytest.raises(InputError, match="truncated within vector 2 of 2"):
        read_vectors(tmp_path / "v.bin", [], most_frequent=10)


def test_read_vectors_loads_spacy_pipeline(tmp_path):
    nlp = spacy.blank("en")
    for value, word in enumerate(["the", "rare", "Oslo"]):
        nlp.vocab.set_vector(word, np.float32([value, 1]))
    nlp.to_disk(tmp_path / "pipeline")
    words, vectors, _ = read_vectors(tmp_path / "pipeline", ["Oslo"], most_frequent=1)
    assert (words, vectors.tolist()) == (["the", "Oslo"], [[0, 1], [2, 1]])
    with pytest.raises(InputError, match="neither a file nor an installed spaCy pipeline"):
        read_vectors("en_no_such_pipeline", [], most_frequent=1)
