"""An HTML file that contains its styles, its scripts and its data."""

import re
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

from relabel_plugin.io.files import encode_json_line

_IMPORT_STATEMENT = re.compile(r"^import [^;]*;\n", re.MULTILINE)


def render_standalone_page(
    template: str, styles: Iterable[str], modules: Iterable[str], data: Any
) -> str:
    """Paths are relative to web/static. `modules` are concatenated, so dependencies come first."""
    return Template(_read_static_file(template)).substitute(
        style="".join(_read_static_file(f"{name}.css") for name in styles),
        script=_IMPORT_STATEMENT.sub("", "\n".join(_read_static_file(f"{m}.js") for m in modules)),
        data=encode_json_line(data).decode().replace("<", "\\u003c"),  # cannot close the tag
    )


def _read_static_file(name: str) -> str:
    return files("relabel_plugin").joinpath(f"web/static/{name}").read_text(encoding="utf-8")
