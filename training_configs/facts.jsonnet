// Relations between the entities of whole documents; `relabel build` trains it. See docs/facts.md.
local config = import 'lib/config.libsonnet';

config({
  name: 'facts',
  task: 'project',  // the directory of the sample
  sample_names: { train: 'documents_true', test: 'test_true' },
  reader: { type: 'facts' },

  embedder: { type: 'words', trainable: true },
  model: { type: 'entity_pairs', entity_dropout: 0.9 },  // new word vectors only memorize names
  relabeler: 'positive_unlabeled',
  relabelers: { soft_label: { warmup_steps: 3000, max_warmup_fraction: 0.5 } },

  epochs: null,  // derived from the corpus size
  batch_size: 4,  // windows
  learning_rate: 0.0015,
  trainer: {
    validation_metric: '+auc',
    grad_norm: 0.02,
    learning_rate_scheduler: { type: 'slanted_triangular', cut_frac: 0.08 },
    optimizer: { weight_decay: 0.01 },
  },

  on_sample: {},
  on_pretrained: {
    embedder+: { type: 'transformer', marker_count: 130, top_layer_count: 3, encoder_dropout: 0 },
    model: { type: 'entity_pairs' },
    epochs: null,
    learning_rate: 0.001,
    trainer+: { optimizer+: { parameter_groups: [[['embedder[.]encoder[.]'], { lr: 0.0002 }]] } },
  },
})
