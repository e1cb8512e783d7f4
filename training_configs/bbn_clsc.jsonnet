// NFETC with compact latent space clustering (Chen et al. 2019), set for BBN.
local config = import 'lib/config.libsonnet';
local corpora = import 'lib/typing_corpora.libsonnet';

config(corpora.bbn_clsc { name: 'bbn_clsc' })
