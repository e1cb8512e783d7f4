"""Building components from configs, without AllenNLP and without importing anything by name."""

import inspect
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.metadata import entry_points
from types import UnionType
from typing import Any, ClassVar, Generic, TypeVar, Union, get_args, get_origin

import catalogue
import msgspec

from relabel_plugin.errors import InputError, check_range

T = TypeVar("T")

ENTRY_POINT_GROUP = "relabel_plugin.plugins"
# Constructor parameters that the caller supplies and that a config cannot set.
_CONTEXT_PARAMETERS = ("input_dim", "class_count", "classes", "directory", "training_words")
# The valid values of this package's numeric parameters, by the end of the name.
_RANGES: dict[tuple[str, ...], tuple[float, ...]] = {
    ("dropout", "confidence", "_score", "_fraction", "hierarchy_weight"): (0, 1),
    ("_size", "_sizes", "_length", "_bag", "feature_dim", "filters", "window"): (1,),
    ("_weight", "_rate", "_steps", "_epochs", "_context", "_count", "_distance", "dim"): (0,),
}


class Component:
    """A subclass that is declared with a `namespace` has a registry of named implementations."""

    registry: ClassVar[catalogue.Registry]
    presets: ClassVar[dict[str, dict[str, Any]]]  # by registered name
    DEFAULT_TYPE: ClassVar[str | None] = None

    def __init_subclass__(cls, namespace: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if namespace is not None:
            cls.registry, cls.presets = catalogue.create("relabel_plugin", namespace), {}

    @classmethod
    def register(cls, name: str, **preset: Any) -> Callable[[type[T]], type[T]]:
        """A class decorator. A config selects the class with `"type": name`.

        preset: config values that replace the constructor's defaults under this name.
        """
        existing = cls.registry.get_all().get(name)

        def add_class(subclass: type[T]) -> type[T]:
            if existing is not None and existing.__module__ != subclass.__module__:
                raise InputError(f"{name!r} is already registered by {existing.__module__}")
            cls.presets[name] = preset
            return cls.registry.register(name, func=subclass)

        return add_class


class Factory(Generic[T]):
    """A class with validated arguments. A parameter annotated `Factory[Base]` receives one."""

    def __init__(self, component_class: type[T], type_name: str | None, arguments: dict) -> None:
        self.component_class = component_class
        self.type_name = type_name
        self.arguments = arguments

    @classmethod
    def from_config(cls, base_class: type[T], config: Any, key: str) -> "Factory[T]":
        """`config` is an object or a bare type name. `key` is its location, for error messages."""
        config = {"type": config} if isinstance(config, str) else config
        config = dict(_convert_argument(config, dict[str, Any], key))
        component_class, type_name = base_class, None
        if issubclass(base_class, Component):
            type_name = config.pop("type", base_class.DEFAULT_TYPE)
            registered = base_class.registry.get_all()
            if not isinstance(type_name, str) or type_name not in registered:
                raise InputError(
                    f"{key}.type is {type_name!r}, which is not one of {', '.join(registered)}; "
                    "to use a class of your own, name its module with --include-package"
                )
            component_class = registered[type_name]
            config = merge_configs(base_class.presets[type_name], config)
        arguments = {}
        for name, parameter in _get_parameters(component_class).items():
            if name in _CONTEXT_PARAMETERS:
                continue
            if name in config:
                value = config.pop(name)
                arguments[name] = _convert_argument(value, parameter.annotation, f"{key}.{name}")
                if component_class.__module__.startswith("relabel_plugin."):
                    _check_argument_range(arguments[name], f"{key}.{name}")
            elif parameter.default is parameter.empty:
                raise InputError(f"{key}.{name} is required")
            else:
                arguments[name] = parameter.default
        if config:
            raise InputError(f"unknown key in the config's {key}: {', '.join(config)}")
        return cls(component_class, type_name, arguments)

    def build(self, **context: Any) -> T:
        """The constructor receives those items of `context` for which it has a parameter."""
        names = context.keys() & _get_parameters(self.component_class).keys()
        return self.component_class(**self.arguments, **{name: context[name] for name in names})

    def to_config(self) -> dict[str, Any]:
        """The config with every default value made explicit."""
        config = {"type": self.type_name} if self.type_name else {}
        return config | msgspec.to_builtins(self.arguments, enc_hook=Factory.to_config)


def merge_configs(defaults: Any, config: Any) -> Any:
    """`config` with the keys of `defaults` that it omits, in every object of the same `type`."""
    if isinstance(config, dict) and "by_data" in config:  # `allennlp train` stores it unresolved
        return defaults
    if isinstance(defaults, dict) and isinstance(config, dict):
        if config.get("type") in (None, defaults.get("type")):
            return defaults | {key: merge_configs(defaults.get(key), config[key]) for key in config}
    elif isinstance(defaults, list) and isinstance(config, list) and len(defaults) == len(config):
        return list(map(merge_configs, defaults, config))
    elif isinstance(defaults, dict) and config == defaults.get("type", ()):
        return defaults
    return config


def import_plugins(module_names: Iterable[str] = ()) -> None:
    """Import the modules that installed packages declare as entry points, and `module_names`."""
    declared = [entry_point.module for entry_point in entry_points(group=ENTRY_POINT_GROUP)]
    for name in (*declared, *([module_names] if isinstance(module_names, str) else module_names)):
        try:
            import_module(name)
        except ModuleNotFoundError as error:
            raise InputError(f"cannot import the plugin {name!r}: {error}") from None


def _get_parameters(component_class: type) -> dict[str, inspect.Parameter]:
    """The constructor's named parameters, including those it forwards with `**kwargs`."""
    parameters: dict[str, inspect.Parameter] = {}
    for owner in component_class.__mro__[:-1]:
        if "__init__" in vars(owner):
            _, *declared = inspect.signature(
                vars(owner)["__init__"], eval_str=True
            ).parameters.values()
            variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
            parameters = {p.name: p for p in declared if p.kind not in variadic} | parameters
            if not any(p.kind is p.VAR_KEYWORD for p in declared):
                break
    return parameters


def _check_argument_range(value: Any, key: str) -> None:
    if bounds := next((b for suffixes, b in _RANGES.items() if key.endswith(suffixes)), None):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, int | float):
                check_range(key, item, *bounds)


def _convert_argument(value: Any, annotation: Any, key: str) -> Any:
    origin, type_arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType) and get_origin(type_arguments[0]) is Factory:  # or `None`
        return None if value is None else _convert_argument(value, type_arguments[0], key)
    if origin is Factory:
        return Factory.from_config(type_arguments[0], value, key)
    if origin is list and isinstance(value, list):
        return [_convert_argument(v, type_arguments[0], f"{key}.{i}") for i, v in enumerate(value)]
    try:
        return msgspec.convert(value, Any if annotation is inspect.Parameter.empty else annotation)
    except msgspec.ValidationError as error:
        raise InputError(f"{key}: {error}") from None
