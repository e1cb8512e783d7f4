// PCNN with at-least-one selection, trained on the distant labels as they are.
local config = import 'lib/config.libsonnet';
local pcnn = import 'lib/pcnn.libsonnet';

config(pcnn { name: 'nyt_one', selector: 'at_least_one', relabeler: 'none' })
