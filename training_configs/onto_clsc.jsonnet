// NFETC with compact latent space clustering (Chen et al. 2019), set for OntoNotes.
local config = import 'lib/config.libsonnet';
local corpora = import 'lib/typing_corpora.libsonnet';

config(corpora.onto_clsc { name: 'onto_clsc' })
