"""Configures a worker process of `run_training`, which is the only code that imports it.

AllenNLP offers no hook in its workers except imports. `--include-package` skips private modules.
"""

import atexit
import logging
from contextlib import ExitStack

from relabel_plugin.cli.process import configure_process
from relabel_plugin.training.console import suppress_allennlp_output

configure_process()
_root = logging.getLogger()
_console_handlers = [
    handler for handler in _root.handlers if type(handler) is logging.StreamHandler
]
for _handler in _console_handlers:
    _root.removeHandler(_handler)
_stack = ExitStack()
# AllenNLP attaches console handlers only in the primary worker.
_stack.enter_context(suppress_allennlp_output(verbose=bool(_console_handlers)))
atexit.register(_stack.close)
