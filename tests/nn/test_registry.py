import json

import pytest

from relabel_plugin.errors import InputError
from relabel_plugin.nn.network import parse_network_config
from relabel_plugin.nn.registry import Component, Factory
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import TASKS


class Shape(Component, namespace="test_shapes"):
    def __init__(self, color: str = "red"):
        self.color = color


@Shape.register("group")
class Group(Shape):
    def __init__(self, input_dim, members: list[Factory[Shape]], scale: float = 1.0, **kwargs):
        super().__init__(**kwargs)
        self.input_dim, self.members, self.scale = input_dim, members, scale


Shape.register("point")(Shape)


def test_factory_builds_nested_components_and_resolves_defaults():
    factory = Factory.from_config(Shape, {"type": "group", "members": ["point"], "color": "x"}, "s")
    group = factory.build(input_dim=3, class_count=9)
    assert (group.input_dim, group.color, group.members[0].build().color) == (3, "x", "red")
    members = [{"type": "point", "color": "red"}]
    assert factory.to_config() == {"type": "group", "color": "x", "members": members, "scale": 1.0}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"type": "os.system"}, "s.type is 'os.system', which is not one of group, point"),
        ({"type": "group"}, "s.members is required"),
        (
            {"type": "group", "members": [], "input_dim": 1},
            "unknown key in the config's s: input_dim",
        ),
        (
            {"type": "group", "members": [{"type": "point", "color": 1}]},
            "s.members.0.color: Expected `str`",
        ),
    ],
)
def test_factory_error_names_config_key(config, message):
    with pytest.raises(InputError, match=message):
        Factory.from_config(Shape, config, "s")


def test_stored_values_take_precedence_over_constructor_defaults(tmp_path):
    TASKS["relations"].register_components()
    run = RunDirectory(tmp_path)
    config = {
        "type": "bag_classifier",
        "embedder": {},
        "encoder": "pcnn",
        "selector": "at_least_one",
    }
    stored = config | {"encoder": {"type": "pcnn", "window": 5}, "max_length": 7, "dropout": 0.1}
    run.embedder_directory.mkdir()
    run.network_config_path.write_text(json.dumps({"model": stored}))
    resolved = parse_network_config(config | {"dropout": 0.3}, run).to_config()
    assert (resolved["encoder"]["window"], resolved["max_length"], resolved["dropout"]) == (
        5,
        7,
        0.3,
    )
