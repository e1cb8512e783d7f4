import numpy as np
import pytest

import relabel_plugin
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.workflows.review.views import Filters, ReviewViews
from tests.helpers import make_relation_record
from tests.web.helpers import make_span_run
from tests.workflows.review.helpers import make_run

JAPAN_INDICES = set(range(0, 120, 4))


def find_examples(views, **filters):
    return set(views.find_examples(Filters(**filters)).tolist())


def test_views_filter_and_group_examples(tmp_path):
    review = relabel_plugin.open_review(make_run(tmp_path / "run"))
    decided = set(range(0, 40, 4))
    review.set_decisions(dict.fromkeys(decided, "/person"), "queue")
    views = ReviewViews(review)
    assert find_examples(views, status="decided") == decided
    assert find_examples(views, status="inferred") == JAPAN_INDICES - decided
    assert find_examples(views, text="japan line2") == {4 * n for n in (2, *range(20, 30))}
    assert find_examples(views, name="JAP") == JAPAN_INDICES
    assert find_examples(views, name="line") == set()
    assert find_examples(views, change="one_to_one_out") == JAPAN_INDICES
    assert find_examples(views, label="/place/city") == set(range(1, 120, 4))
    for group_type, text, name in (("name", "japan", "Japan"), ("change", "person", None)):
        [group] = views.list_groups(group_type, text, 5)
        assert (group["name"], group["given"], group["size"]) == (name, ("/org",), 20)
        members = views.get_group(group_type, group["key"])
        assert set(members["indices"]) == JAPAN_INDICES - decided
        assert members["suggested_label"] == "/person"


@pytest.mark.parametrize("suggested_label", ["/org", "/person"])
def test_group_lists_least_certain_member_first(tmp_path, suggested_label):
    run = make_run(tmp_path / "run")
    arrays = ExampleArrays.load(run.examples_directory)
    certainties, probs = np.random.default_rng(0).permutation(30), np.array(arrays.posterior)
    probs[::4] = (0.2 - 0.005 * certainties)[:, None]
    probs[::4, arrays.classes.index(suggested_label)] = 0.6 + 0.01 * certainties
    arrays.posterior = arrays.pred_probs = probs
    arrays.save(run.examples_directory)
    views = ReviewViews(relabel_plugin.open_review(run))
    group = views.get_group("name", views.list_groups("name", "japan", 1)[0]["key"])
    assert group["suggested_label"] == suggested_label
    assert group["indices"] == (4 * np.argsort(certainties)).tolist()


def test_bag_is_searched_and_exported_with_every_sentence(tmp_path):
    records = [make_relation_record(f"Al {word} Bo", "Al", "Bo", "NA") for word in ("met", "left")]
    records.append(make_relation_record("Cy saw Al with Di", "Cy", "Di", "r"))
    views = ReviewViews(relabel_plugin.open_review(make_run(tmp_path / "run", records)))
    assert find_examples(views, text="LEFT") == find_examples(views, name="al bo") == {0}
    assert find_examples(views, text="al") == {0, 1}
    header, row = views.iter_table_rows(Filters(name="al"))
    assert dict(zip(header, row, strict=True))["text"] == "Al met Bo\nAl left Bo"


def test_groups_omit_spans_in_decided_entities_and_complete_sentences(tmp_path):
    review = relabel_plugin.open_review(make_span_run(tmp_path / "run"))
    review.add_decision(review.get_span_item(0, 1, 4), "MISC")  # ends where "New York" starts
    review.set_sentence_complete(1)
    sizes = {g["name"]: g["size"] for g in ReviewViews(review).list_groups("name", "", 9)}
    assert [sizes[name] for name in ("Killing", "Killing Joke", "New York")] == [2, 1, 2]
