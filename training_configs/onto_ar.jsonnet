// NFETC with automatic relabeling (Zhang et al. 2020), set for OntoNotes.
local config = import 'lib/config.libsonnet';
local corpora = import 'lib/typing_corpora.libsonnet';

config(corpora.onto { name: 'onto_ar' })
