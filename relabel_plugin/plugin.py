"""Importing this module registers the package's classes with AllenNLP."""

from allennlp.data import DatasetReader
from allennlp.models import Model
from allennlp.predictors import Predictor

import relabel_plugin.relabeling.automatic
import relabel_plugin.relabeling.clsc
import relabel_plugin.relabeling.positive_unlabeled
import relabel_plugin.relabeling.posterior
import relabel_plugin.relabeling.soft_label
import relabel_plugin.training.optimization
import relabel_plugin.training.run  # noqa: F401
from relabel_plugin.nn.network import Network
from relabel_plugin.nn.registry import import_plugins
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.training.model import make_model_class
from relabel_plugin.training.predictor import AllenNlpPredictor
from relabel_plugin.training.reader import CorpusReader

for task in TASKS.values():
    task.register_components()
    DatasetReader.register(task.package)(type(task.parser, (CorpusReader,), {"task": task}))
    Predictor.register(task.package)(AllenNlpPredictor)
import_plugins()
for name, network_class in Network.registry.get_all().items():
    Model.register(name)(make_model_class(name, network_class))
