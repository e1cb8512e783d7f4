import torch

from relabel_plugin.relabeling.cross_validation import CrossValidationTrainer
from relabel_plugin.relabeling.noise_model import NoiseSettings
from relabel_plugin.relabeling.noise_posterior import FoldHeads


def test_prediction_does_not_depend_on_labels_of_own_fold():
    features, fold_ids = torch.randn(100, 8), torch.arange(100) % NoiseSettings.fold_count
    labels = torch.rand(100) < 0.5

    def predict(is_first_class):
        torch.manual_seed(0)
        trainer = CrossValidationTrainer(FoldHeads(8, 2, NoiseSettings()), NoiseSettings())
        for _ in range(10):
            trainer.take_step(features, fold_ids, torch.stack([is_first_class, ~is_first_class], 1))
        return trainer.predict_logits(features, fold_ids)

    is_equal = (predict(labels) == predict(labels ^ (fold_ids == 0))).all(1)
    assert is_equal.tolist() == (fold_ids == 0).tolist()
