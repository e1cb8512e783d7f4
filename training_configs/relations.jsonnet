// What we recommend for relation extraction on your own data. docs/method.md explains the choices.
local config = import 'lib/config.libsonnet';
local pcnn = import 'lib/pcnn.libsonnet';
local recommended = import 'lib/recommended.libsonnet';

config(pcnn + recommended {
  name: 'relations',

  selector: 'shared_attention',
  embedder+: { trainable: false },
  model+: {
    encoder+: { position_scale: 0.5 },
    max_length: 60,
    max_training_bag: 50,
    masking: { words: 0.2 },
  },
  on_pretrained: { model+: { type: 'pooled_relations', selector: { type: 'shared_attention' } } },
})
