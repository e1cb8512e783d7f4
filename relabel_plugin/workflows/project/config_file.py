"""Writing `project.toml`. The user's values, comments and layout are preserved."""

from collections.abc import Mapping
from typing import Any

import msgspec
import tomlkit

from relabel_plugin.io.files import open_input, write_atomically
from relabel_plugin.kb.schema import Schema
from relabel_plugin.runs.project_config import ProjectConfig, check_schema, parse_config
from relabel_plugin.runs.project_directory import ProjectDirectory

_TEMPLATE = """\
# Edit this file, and run `relabel build` again: it redoes only what the edit affects.

kb = []  # the table; paths are relative to this file
text = []  # the documents
min_score = 0.5  # the lowest score in facts.csv
ignored_relations = []  # those that are neither learned nor extracted

[relations]
# Drafted from the table. The model learns from the descriptions, so correct them.
#   description  completes "HEAD ... TAIL", as in "was founded by"
#   head_types   the types that the head may have, or [] for any; tail_types likewise
#   symmetric    true if "A ... B" and "B ... A" are one fact
# A relation or a type that the table lacks may be added. `relabel annotate` or
# `relabel review` then supplies its examples.

[types]
#   description  what an entity of this type is
#   value        "date" or "number", if mentions match by value and not by spelling
"""


class ConfigFile:
    """project.toml with pending changes, which `save` applies to the file's content at that time.

    options: values of top-level keys, which replace those in the file.
    """

    def __init__(self, project: ProjectDirectory, options: Mapping[str, Any]) -> None:
        self._path, self._options = project.config_path, dict(options)
        self._draft, self._examples = Schema(), dict[str, str]()
        self.added_keys: list[str] = []  # of the relations and types that the file lacked

    def set_option(self, key: str, value: Any) -> None:
        self._options[key] = value

    def add_draft(self, draft: Schema, examples: Mapping[str, str]) -> ProjectConfig:
        """`examples` has a comment for each relation. Returns the complete, checked config."""
        self._draft, self._examples = draft, dict(examples)
        check_schema(config := self.parse(), str(self._path))
        return config

    def parse(self) -> ProjectConfig:
        return parse_config(self._render(), str(self._path))

    def save(self) -> None:
        if (text := self._render()) != self._read_text().removeprefix("\ufeff"):
            with write_atomically(self._path) as stream:
                stream.write(text.encode())

    def _read_text(self) -> str:
        if not self._path.exists():
            return _TEMPLATE
        with open_input(self._path, verbatim=True) as stream:
            return stream.read()

    def _render(self) -> str:
        original = self._read_text()
        text = original.removeprefix("\ufeff").replace("\r\n", "\n")
        config, document = parse_config(text, str(self._path)), tomlkit.parse(text)
        for key, value in self._options.items():
            if getattr(config, key) != value:
                document[key] = value
        self.added_keys = []
        for group in ("relations", "types"):
            for name, entry in getattr(self._draft, group).items():
                if name not in getattr(config, group):
                    comment = self._examples.get(name) if group == "relations" else None
                    sections = document.setdefault(group, tomlkit.table(is_super_table=True))
                    sections[name] = _make_section(entry, comment)
                    self.added_keys.append(f"{group}.{name}")
        if (revised := document.as_string()) == text:
            return original.removeprefix("\ufeff")
        return revised.replace("\n", "\r\n") if "\r\n" in original else revised


def _make_section(entry: msgspec.Struct, comment: str | None) -> Any:
    section = tomlkit.table()
    if comment:
        section.add(tomlkit.comment("".join(c if c.isprintable() else " " for c in comment)))
    section.update({k: v for k, v in msgspec.structs.asdict(entry).items() if v is not None})
    return section.add(tomlkit.nl())
