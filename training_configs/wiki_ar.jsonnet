// NFETC with automatic relabeling (Zhang et al. 2020), set for Wiki (FIGER).
local config = import 'lib/config.libsonnet';
local corpora = import 'lib/typing_corpora.libsonnet';

config(corpora.wiki { name: 'wiki_ar' })
