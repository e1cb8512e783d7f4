"""The shipped configs, installed as `relabel_plugin.training_configs`."""
