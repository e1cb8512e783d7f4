// The network of wiki_ar as plain NFETC: the best-candidate loss, and no relabeling.
local config = import 'lib/config.libsonnet';
local corpora = import 'lib/typing_corpora.libsonnet';

config(corpora.wiki + corpora.plain { name: 'wiki_nfetc' })
