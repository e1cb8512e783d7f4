// A small, fine-tuned NER model for fast prediction. Train it on the relabeled.jsonl of a `ner` run.
local config = import 'lib/config.libsonnet';

config({
  name: 'ner_student',
  task: 'ner',
  sample_names: { train: 'train_true', dev: 'dev', test: 'test' },
  reader: { type: 'ner' },
  embedder: { type: 'words' },
  model: { type: 'pooled_ner', feature_dim: 256 },
  relabeler: 'none',
  relabelers: {},

  epochs: 6,
  batch_size: 256,
  learning_rate: 0.002,
  dev_share: 0,
  trainer: {
    validation_metric: '+f1',
    learning_rate_scheduler: { type: 'slanted_triangular', cut_frac: 0.08 },
    optimizer: { weight_decay: 0.1 },
    moving_average: { type: 'recent' },
  },

  on_sample: {},
  on_pretrained: {
    embedder+: { type: 'transformer', dropout: 0.2, encoder_dropout: 0 },
    model: { type: 'pooled_ner', lowercase_fraction: 0.15, min_score: 0.3 },
    layers: 3,
    epochs: null,  // derived from the corpus size
    learning_rate: 0.001,
    trainer+: { optimizer+: { parameter_groups: [[['embedder[.]encoder[.]'], { lr: 0.0001 }]] } },
  },
})
