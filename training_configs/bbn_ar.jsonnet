// NFETC with automatic relabeling (Zhang et al. 2020), set for BBN.
local config = import 'lib/config.libsonnet';
local corpora = import 'lib/typing_corpora.libsonnet';

config(corpora.bbn { name: 'bbn_ar' })
