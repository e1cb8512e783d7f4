// The network of bbn_ar as plain NFETC: the best-candidate loss, and no relabeling.
local config = import 'lib/config.libsonnet';
local corpora = import 'lib/typing_corpora.libsonnet';

config(corpora.bbn + corpora.plain { name: 'bbn_nfetc' })
