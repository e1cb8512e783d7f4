import numpy as np
import pytest

from relabel_plugin.review.error_model import ErrorModel
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.review_file import Decision
from tests.review.synthetic_arrays import answer_queue, infer_labels, make_arrays, make_decisions

ALL_INDICES = np.arange(600)


def make_model(arrays, labels):
    model = ErrorModel(arrays)
    model.set_decisions(make_decisions(labels))
    return model


def test_model_without_decisions_follows_the_run():
    arrays, _, _ = make_arrays()
    arrays.posterior[0] = np.roll(arrays.posterior[0], 1)  # the export did not follow it
    model = ErrorModel(arrays)
    assert (infer_labels(model) == arrays.labels).all()
    assert model.predict(ALL_INDICES)[1] == pytest.approx(arrays.posterior, abs=1e-3)
    assert model.estimate_error_rate() is None


@pytest.mark.parametrize("seed", range(3))
def test_queue_finds_and_corrects_an_error_that_predictions_share(seed):
    arrays, true_labels, _ = make_arrays(seed=seed)
    model = ErrorModel(arrays, seed)
    answer_queue(model, true_labels, 25)
    assert (arrays.labels != true_labels).sum() > 35
    assert (infer_labels(model) == true_labels).all()


def test_model_learns_the_choice_among_candidates():
    arrays, _, clusters = make_arrays()
    indices = np.flatnonzero(np.isin(clusters, [3, 4]))
    arrays.candidate_set_ids[indices] = arrays.known_set_ids[indices] = 3
    arrays.posterior[indices] = arrays.pred_probs[indices] = [0.7, 0.3, 0]
    arrays.labels[indices] = 0
    expected = clusters[indices] - 3
    model = make_model(arrays, dict(zip(indices[:20], expected[:20], strict=True)))
    assert (infer_labels(model, indices) == expected).all()


def test_mistaken_decision_stands_but_does_not_spread():
    arrays, true_labels, clusters = make_arrays()
    mistaken, *others = np.flatnonzero(clusters == 5)
    model = make_model(arrays, {index: true_labels[index] for index in others[:5]} | {mistaken: 0})
    assert np.flatnonzero(infer_labels(model) != arrays.labels).tolist() == [mistaken]
    assert model.predict([mistaken])[1].tolist() == [[1, 0, 0]]


def test_forbidden_class_is_never_inferred_but_can_be_decided():
    arrays, _, clusters = make_arrays()
    indices = np.flatnonzero(clusters == 0)
    arrays.known_set_ids[indices[:10]] = 3
    model = make_model(arrays, dict.fromkeys(indices[9:20], 1))
    assert infer_labels(model, indices).tolist() == [0] * 9 + [1] * (len(indices) - 9)
    assert not model.predict(indices[:9])[1][:, 1].any()
    assert len(model.select_examples(10)) == 10


def test_declared_class_is_learned():
    arrays, _, clusters = make_arrays()
    model = ErrorModel(arrays)
    decisions = answer_queue(model, arrays.labels, 4)
    model.declare_classes(list("abcd"))
    answers = np.where(clusters == 7, 3, arrays.labels)
    model.set_decisions(decisions | make_decisions(dict(enumerate(answers[:200]))))
    assert (infer_labels(model) == answers).all()
    assert model.predict([0])[1].shape == (1, 4)


def test_state_depends_only_on_the_decisions(tmp_path):
    arrays, true_labels, _ = make_arrays(random_error_rate=0.1)
    model = ErrorModel(arrays)
    decisions = answer_queue(model, true_labels, 40)
    for _ in range(5):  # undo
        decisions.popitem()
        model.set_decisions(decisions)
        model.select_examples(1)
    changed_index = list(decisions)[10]
    decisions |= make_decisions({changed_index: (true_labels[changed_index] + 1) % 3})
    model.set_decisions(decisions)

    arrays.save(tmp_path)
    resumed = ErrorModel(ExampleArrays.load(tmp_path))
    resumed.set_decisions(decisions)
    expected = resumed.predict(ALL_INDICES)[1]
    assert model.predict(ALL_INDICES)[1] == pytest.approx(expected, abs=1e-3)
    assert model.select_examples(10) == resumed.select_examples(10)
    assert model.estimate_error_rate().upper == pytest.approx(
        resumed.estimate_error_rate().upper, rel=0.02
    )


@pytest.mark.parametrize("example_count", [1, 2, 30, 300])
@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_queue_returns_every_example_once(example_count, batch_size):
    arrays, true_labels, _ = make_arrays(example_count)
    model, excluded, decisions = ErrorModel(arrays), [0], {}
    while selected := model.select_examples(batch_size, excluded):
        assert len(set(selected) - {0, *decisions}) == len(selected)
        assert len(selected) == min(batch_size, example_count - 1 - len(decisions))
        decisions |= make_decisions({index: true_labels[index] for index in selected})
        model.set_decisions(decisions)
    assert sorted(decisions) == list(range(1, example_count))


def test_every_eighth_item_is_sampled_and_favors_uncertain_examples():
    arrays, true_labels, _ = make_arrays(5000)
    origins = [d.origin for d in answer_queue(ErrorModel(arrays), true_labels, 16).values()]
    assert origins == (["queue"] * 7 + ["sample"]) * 2
    arrays.posterior[:500] = arrays.pred_probs[:500] = 1 / 3
    origins = ErrorModel(arrays).select_examples(1600)
    sample = np.array([index for index, origin in origins.items() if origin == "sample"])
    assert 0.2 < (sample < 500).mean() < 0.4  # deviations of 0.82 and 0.2 give 0.31


def test_label_outside_the_classes_is_kept():
    arrays, true_labels, clusters = make_arrays()
    index = np.flatnonzero(clusters == 0)[0]
    arrays.label_sets = np.vstack([arrays.label_sets, [False] * 3])
    arrays.candidate_set_ids[index] = arrays.known_set_ids[index] = 4
    arrays.labels[index], arrays.posterior[index] = -1, 0
    model = ErrorModel(arrays)
    answer_queue(model, true_labels, 20)
    assert infer_labels(model, [index]).tolist() == [-1]
    assert model.predict([index])[1].sum() == pytest.approx(1)


def test_decisions_beyond_the_observation_limit_stand_and_generalize():
    arrays, true_labels, clusters = make_arrays(12_000)
    decided = [*np.flatnonzero(clusters == 0)[:200], *np.flatnonzero(clusters != 0)[:5000]]
    true_labels[decided[300]] = (true_labels[decided[300]] + 1) % 3
    model = make_model(arrays, {index: true_labels[index] for index in decided})
    assert (infer_labels(model, np.arange(12_000)) == true_labels).all()
    assert not set(model.select_examples(20)) & set(decided)


@pytest.mark.parametrize(("fix_count", "expected"), [(9, 0), (10, 106), (14, 208)])
def test_changes_are_limited_by_the_number_of_fixes(fix_count, expected):
    arrays, true_labels, clusters = make_arrays(6000)
    model = make_model(
        arrays, {i: true_labels[i] for i in np.flatnonzero(clusters == 0)[:fix_count]}
    )
    is_changed = infer_labels(model) != arrays.labels
    assert is_changed[clusters == 0].sum() == is_changed.sum()
    assert expected - 3 <= is_changed.sum() - fix_count <= expected  # near ties are left out


def test_less_reliable_reviewer_moves_the_posterior_less():
    arrays, true_labels, clusters = make_arrays()
    decided, other = np.flatnonzero(clusters == 0)[:2]
    probabilities = []
    for reliability in (0.6, None, 0.999):
        model = ErrorModel(arrays)
        model.set_decisions(make_decisions({decided: 1}, reliability=reliability))
        probabilities.append(model.predict([other])[1][0, true_labels[other]])
    assert probabilities[0] + 0.1 < probabilities[1] < probabilities[2]


def test_items_passed_over_count_against_the_fixes_around_them():
    arrays, _, clusters = make_arrays()
    indices = np.flatnonzero(clusters == 3)
    fixes = make_decisions(dict.fromkeys(indices[::4][:10], 1))
    passed = {int(i): Decision(None, "queue") for i in indices[:40] if i not in fixes}
    model = ErrorModel(arrays)
    for decisions, expected in (fixes, len(indices)), (dict(sorted((fixes | passed).items())), 10):
        model.set_decisions(decisions)
        assert (infer_labels(model) != arrays.labels).sum() == expected
    assert set(model.select_examples(600)) >= set(passed)
