import pytest
import torch

from relabel_plugin.relabeling.automatic import AutomaticRelabeling
from relabel_plugin.relabeling.labels import LabelAssignments
from relabel_plugin.relabeling.soft_label import SoftLabel
from tests.relabeling.helpers import make_training_context, run_relabeler


@pytest.mark.parametrize(
    "build",
    [
        lambda: SoftLabel(warmup_steps=0),
        lambda: AutomaticRelabeling([0, 20, 0], distant_weight=0.05, table_learning_rate=0.01),
    ],
)
def test_forbidden_labels_are_never_assigned(build):
    context = make_training_context(["a"] * 3, "abn", 20, 10, known=["a", "ab", "a"], verified=[2])
    assert run_relabeler(build(), context, [[0.001, 0.989, 0.01]] * 3) == "baa"


def test_suggested_label_is_most_probable_permitted_class():
    context = make_training_context(["a"] * 3, "abc", known=["a", "ab", "a"], verified=[2])
    batch, probs = context.label_table[context.train_indices], torch.tensor([[0.1, 0.6, 0.3]] * 3)
    decisions = LabelAssignments.from_probs(torch.zeros(3).long(), probs, batch)
    assert decisions.suggested_labels.tolist() == [1, 2, 0]
    assert decisions.suggested_probabilities.tolist() == pytest.approx([0.6, 0.3, 0.1])
