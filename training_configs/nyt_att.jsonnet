// PCNN with selective attention, trained on the distant labels as they are.
local config = import 'lib/config.libsonnet';
local pcnn = import 'lib/pcnn.libsonnet';

config(pcnn { name: 'nyt_att', selector: 'shared_attention', relabeler: 'none' })
