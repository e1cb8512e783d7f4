// What we recommend for entity typing on your own data. docs/method.md explains the choices.
local config = import 'lib/config.libsonnet';
local nfetc = import 'lib/nfetc.libsonnet';
local recommended = import 'lib/recommended.libsonnet';

config(nfetc + recommended {
  name: 'typing',
  ancestor_classes: true,  // so that `backoff` can predict a type that training has only with a subtype

  local lstm = { hidden_size: 64, input_dropout: 0.1 },
  model: {
    type: 'nfetc',
    encoders: [
      lstm { type: 'bilstm_attention', position_dim: 16, train_positions: true },
      lstm { type: 'mention_lstm' },
      { type: 'mention_average' },
    ],
    mlp: { hidden_sizes: [256], dropout: 0.2, rectify: false },
    masking: { words: 0.1, names: 0.3 },
    backoff: true,
  },
  on_pretrained: { model+: { type: 'pooled_typing', backoff: true } },

  relabelers+: { automatic: { phases: [5, 10, 5], scale_phases: true } },
})
