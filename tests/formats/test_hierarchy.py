import pytest
import torch

from relabel_plugin.formats.hierarchy import (
    add_ancestors,
    build_hierarchy_matrix,
    get_ancestors,
    select_terminal_labels,
)
from relabel_plugin.tasks.entity_typing.network import compute_hierarchical_scores

LOG_Q = torch.tensor([[0.5, 0.2, 0.3]]).log()


def test_hierarchy_matrix_adds_only_ancestor_mass():
    matrix = torch.from_numpy(build_hierarchy_matrix(["/a", "/a/b", "/c"], 0.4))
    assert compute_hierarchical_scores(LOG_Q, matrix).exp()[0].tolist() == pytest.approx(
        [0.5, 0.4, 0.3]
    )


def test_ancestors_match_whole_segments():
    assert get_ancestors("/a/b/c") == ["/a", "/a/b"]
    assert get_ancestors("person") == []
    assert select_terminal_labels(["/art", "/artist", "/a", "/a/b/c"]) == (
        "/a/b/c",
        "/art",
        "/artist",
    )


def test_label_without_leading_slash_is_flat():
    labels = {"https://example.org/types/City", "TV/Radio", "TV"}
    assert add_ancestors(labels) == set(select_terminal_labels(labels)) == labels
