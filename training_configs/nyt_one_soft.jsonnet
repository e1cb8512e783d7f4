// PCNN with at-least-one selection and soft labels (Liu et al. 2017).
local config = import 'lib/config.libsonnet';
local pcnn = import 'lib/pcnn.libsonnet';

config(pcnn { name: 'nyt_one_soft', selector: 'at_least_one' })
