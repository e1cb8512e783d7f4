import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.corpus.base import split_train_dev
from relabel_plugin.tasks.relations.corpus import BagCorpusBuilder
from relabel_plugin.tasks.relations.formats import RelationParser
from tests.helpers import make_relation_record, write_jsonl

LINES = st.lists(
    st.tuples(*map(st.sampled_from, ("ABCDEFGH", "ABCDEFGH", ["NA", "r", "s"], range(40)))),
    min_size=1,
    max_size=60,
)


def build_corpus(lines):
    builder = BagCorpusBuilder()
    for head, tail, relation, sentence in lines:
        line = make_relation_record(f"x y s{sentence}", "x", "y", relation)
        line["h"]["id"], line["t"]["id"] = head, tail
        builder.add_record(1, line)
    return builder.build()


def get_bag_contents(bags):
    """Each bag's sentence numbers, by its pair and labels."""
    return {
        (bags.pairs[bags.pair_ids[row]], bags.label_sets[bags.candidate_set_ids[row]]): sorted(
            int(bags.sentences.get_tokens(n)[2][1:])
            for n in bags.get_sentence_indices(np.array([row]))
        )
        for row in range(len(bags))
    }


@given(LINES)
def test_training_bags_group_by_pair_and_relation(lines):
    expected = {
        ((h, t), (r,)): sorted(line[3] for line in lines if line[:3] == (h, t, r))
        for h, t, r, _ in lines
    }
    assert get_bag_contents(build_corpus(lines)) == expected


@given(LINES)
def test_evaluation_bags_group_by_pair_without_duplicates(lines):
    expected = {}
    for pair in {line[:2] for line in lines}:
        selected = [line for line in lines if line[:2] == pair]
        expected[pair, tuple(sorted({o[2] for o in selected}))] = sorted({o[3] for o in selected})
    bags = build_corpus(lines)
    assert get_bag_contents(bags.make_evaluation_split(np.arange(len(bags))).corpus) == expected


@given(LINES)
def test_dev_split_shares_no_pair_or_sentence(lines):
    bags = build_corpus(lines)
    parts = split_train_dev(bags, fraction=0.5, max_size=100)
    assert sorted(np.concatenate(parts)) == list(range(len(bags)))
    pairs = [{frozenset(bags.pairs[n]) for n in bags.pair_ids[rows]} for rows in parts]
    texts = [
        {tuple(bags.sentences.get_tokens(n)) for n in bags.get_sentence_indices(rows)}
        for rows in parts
    ]
    assert not pairs[0] & pairs[1]
    assert not texts[0] & texts[1]


def test_bags_without_ids_group_by_name(tmp_path):
    lines = [
        make_relation_record("A met B", "A", "B", "r"),
        make_relation_record("A C", "A", "C", "r"),
        make_relation_record("B A", "A", "B", "r"),
    ]
    bags = RelationParser().read_corpus(write_jsonl(tmp_path / "f", lines))
    assert (bags.pairs, bags.bag_sizes.tolist()) == ([("A", "B"), ("A", "C")], [2, 1])


def test_bags_ignore_name_spacing_and_normalization(tmp_path):
    lines = [make_relation_record("A met B", "A", "B", "r") for _ in range(3)]
    for line, name in zip(lines, ["Zo\u00eb Q", " Zo\u00eb\u00a0Q ", "Zoe\u0308 Q"], strict=True):
        line["h"]["name"] = name
    assert RelationParser().read_corpus(write_jsonl(tmp_path / "f", lines)).pairs == [
        ("Zo\u00eb Q", "B")
    ]


def test_statistics_name_relations_that_are_too_rare():
    builder = BagCorpusBuilder()
    for index, label in enumerate(["born_in"] * 10 + ["founded"] * 4 + ["NA"]):
        builder.add_record(index, make_relation_record(f"a{index} b", f"a{index}", "b", label))
    statistics = {s.name: s.value for s in builder.build().compute_statistics()}
    assert statistics["too rare to train on"] == "founded (4)"
