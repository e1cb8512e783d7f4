// PCNN with selective attention and soft labels (Liu et al. 2017).
local config = import 'lib/config.libsonnet';
local pcnn = import 'lib/pcnn.libsonnet';

config(pcnn { name: 'nyt_att_soft', selector: 'shared_attention' })
