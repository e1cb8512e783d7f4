"""The content of `project.toml`, and its validation."""

import difflib
import re
import tomllib
from collections.abc import Collection
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import open_input, read_json
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import RelationSchema, Schema, TypeSchema
from relabel_plugin.runs.entity_settings import EntitySettings
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.text.language import DEFAULT_LANGUAGE, check_language, parse_language

Section = TypeVar("Section", bound=msgspec.Struct)

MIN_STORED_SCORE = 0.02  # of the relations in a project's records

_SCHEMA_SECTIONS: dict[str, Any] = {"relations": RelationSchema, "types": TypeSchema}


class TrainingSettings(msgspec.Struct):
    max_documents: Annotated[int, Meta(ge=1)] = 20_000  # a larger corpus is sampled
    max_characters: Annotated[int, Meta(ge=1)] = 30_000_000  # likewise
    # The fraction of the documents that must have changed for the models to be retrained.
    retrain_fraction: Annotated[float, Meta(ge=0, le=1)] = 0.2
    # The fraction of the table's rows that is withheld from training, to measure their recovery.
    withheld_fraction: Annotated[float, Meta(ge=0, le=0.5)] = 0.05
    min_examples: Annotated[int, Meta(ge=0)] = 30  # a relation with fewer is rare
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 13
    entities: EntitySettings = msgspec.field(default_factory=EntitySettings)
    ner: dict[str, Any] = {}  # arguments of the config `ner`
    facts: dict[str, Any] = {}  # arguments of the config `facts`


class ProjectConfig(msgspec.Struct):
    kb: list[str] = []  # relative to the project
    text: list[str] = []
    columns: dict[str, str] = {}
    text_column: str | None = None
    language: str = DEFAULT_LANGUAGE
    ignore_case: bool = False
    pretrained: str | None = None
    min_score: Annotated[float, Meta(ge=MIN_STORED_SCORE, le=1)] = 0.5
    ignored_relations: list[str] = []
    training: TrainingSettings = msgspec.field(default_factory=TrainingSettings)
    relations: dict[str, RelationSchema] = {}
    types: dict[str, TypeSchema] = {}

    @property
    def schema(self) -> Schema:
        relations = {k: v for k, v in self.relations.items() if k not in self.ignored_relations}
        return Schema(relations, self.types)


def read_config(project: ProjectDirectory) -> ProjectConfig:
    with open_input(project.config_path) as stream:
        return parse_config(stream.read(), str(project.config_path))


def read_built_config(project: ProjectDirectory) -> ProjectConfig:
    """The settings of the last finished build, which later edits of project.toml do not affect."""
    project.check_built()
    return msgspec.convert(read_json(project.built_config_path), ProjectConfig)


def read_built_table(project: ProjectDirectory) -> KnowledgeBase:
    config = read_built_config(project)
    paths = project.list_table_paths()
    return KnowledgeBase.from_files(paths, config.columns, config.language, prefer_facts=True)


def parse_config(text: str, origin: str) -> ProjectConfig:
    """An error names `origin` and the key."""
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "; write a path with a backslash in 'single quotes'" * bool(
            re.search("Unescaped|hex value|Unicode scalar", str(error))
        )
        raise InputError(f"{origin}: not valid TOML: {error}{hint}") from None
    try:
        for name, section_class in _SCHEMA_SECTIONS.items():
            sections = _check_table(values.get(name, {}), name)
            for key, section in sections.items():
                sections[key] = _convert_section(section, section_class, f"{name}.{key}")
        training = values.get("training", {})
        values["training"] = _convert_section(training, TrainingSettings, "training")
        config = _convert_section(values, ProjectConfig, "")
        check_language(config.language)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    config.language = parse_language(config.language)
    return config


def check_schema(config: ProjectConfig, origin: str) -> None:
    """Call it after drafting, which adds the table's relations and types."""
    for name, relation in config.relations.items():
        if not relation.description.strip():
            raise InputError(f"{origin}: relations.{name}.description is empty")
        for key in ("head_types", "tail_types"):
            for label in set(getattr(relation, key)) - config.types.keys():
                raise InputError(
                    f"{origin}: relations.{name}.{key}: there is no [types.{label}]; "
                    f"add it with a description, or {_suggest_name(label, config.types)}"
                )
    for name in set(config.ignored_relations) - config.relations.keys():
        raise InputError(
            f"{origin}: ignored_relations: there is no [relations.{name}]; "
            + _suggest_name(name, config.relations)
        )


def _check_table(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{key} must be a table, as in [{key}], not {value!r}")
    return value


def _convert_section(section: Any, section_class: type[Section], key: str) -> Section:
    values, prefix = dict(_check_table(section, key)), f"{key}." * bool(key)
    fields = {field.name: field for field in msgspec.structs.fields(section_class)}
    for name, value in values.items():
        if name not in fields:
            is_misplaced = name in ProjectConfig.__struct_fields__
            hint = "move it above the first [table]" if is_misplaced else None
            raise InputError(f"unknown key {prefix}{name}; {hint or _suggest_name(name, fields)}")
        if fields[name].type == list[str] and isinstance(value, str):
            value = [value]
        try:
            values[name] = msgspec.convert(value, fields[name].type)
        except msgspec.ValidationError as error:
            hint = '; use "date" or "number"' * (section_class is TypeSchema and name == "value")
            raise InputError(f"{prefix}{name} = {value!r}: {error}{hint}") from None
    if missing := [name for name, field in fields.items() if field.required and name not in values]:
        raise InputError(f"{prefix}{missing[0]} is missing")
    return section_class(**values)


def _suggest_name(name: str, choices: Collection[str]) -> str:
    if matches := difflib.get_close_matches(name, choices, n=1):
        return f"use {matches[0]}"
    return f"choose from: {', '.join(choices) or '(none)'}"
