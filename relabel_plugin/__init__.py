"""Learning from distant supervision. Each `relabel` command is a function of this package.

The functions are imported on first access, so importing the package is fast.
`relabel_plugin.plugin` registers the AllenNLP classes.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from relabel_plugin.errors import InputError as InputError
from relabel_plugin.version import __version__ as __version__

_WORKFLOWS = (
    "align",
    "annotate",
    "apply",
    "build",
    "check",
    "compare",
    "convert",
    "curve",
    "evaluate",
    "export",
    "extract",
    "open_review",
    "predict",
    "report",
    "reproduce",
    "train",
)
_MODULE_BY_NAME = {
    "Extractor": "inference.extractor",
    "load": "inference.archive",
}
_MODULE_BY_NAME |= {name: f"workflows.{name}" for name in _WORKFLOWS}

if TYPE_CHECKING:
    from relabel_plugin.inference.archive import load as load
    from relabel_plugin.inference.extractor import Extractor as Extractor
    from relabel_plugin.workflows.align import align as align
    from relabel_plugin.workflows.annotate import annotate as annotate
    from relabel_plugin.workflows.apply import apply as apply
    from relabel_plugin.workflows.build import build as build
    from relabel_plugin.workflows.check import check as check
    from relabel_plugin.workflows.compare import compare as compare
    from relabel_plugin.workflows.convert import convert as convert
    from relabel_plugin.workflows.curve import curve as curve
    from relabel_plugin.workflows.evaluate import evaluate as evaluate
    from relabel_plugin.workflows.export import export as export
    from relabel_plugin.workflows.extract import extract as extract
    from relabel_plugin.workflows.open_review import open_review as open_review
    from relabel_plugin.workflows.predict import predict as predict
    from relabel_plugin.workflows.report import report as report
    from relabel_plugin.workflows.reproduce import reproduce as reproduce
    from relabel_plugin.workflows.train import train as train
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULE_BY_NAME]
