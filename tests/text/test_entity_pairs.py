from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.text.entity_pairs import MAX_PAIR_DISTANCE, EntityMention, iter_entity_pairs


def make_mentions(keys):
    return [EntityMention(2 * index, 2 * index + 1, key) for index, key in enumerate(keys)]


@given(st.lists(st.sampled_from("abcd"), max_size=12))
def test_entity_pairs_use_nearest_mentions(keys):
    mentions, expected = make_mentions(keys), {}
    for head, tail in permutations(mentions, 2):
        if head.entity_key != tail.entity_key:
            key, distance = (head.entity_key, tail.entity_key), abs(head.start - tail.start)
            expected[key] = min(expected.get(key, distance), distance)
    pairs = iter_entity_pairs(mentions)
    actual = [((h.entity_key, t.entity_key), abs(h.start - t.start)) for h, t in pairs]
    assert sorted(actual) == sorted(expected.items())


def test_entity_pairs_are_linear_in_mention_count():
    expected_count = sum(2 * (200 - distance) for distance in range(1, MAX_PAIR_DISTANCE + 1))
    assert len(list(iter_entity_pairs(make_mentions(range(200))))) == expected_count
