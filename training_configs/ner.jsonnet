// What we recommend for NER from a dictionary. docs/ner.md explains the choices.
local config = import 'lib/config.libsonnet';
local recommended = import 'lib/recommended.libsonnet';

config({
  name: 'ner',
  task: 'ner',
  reader: { type: 'ner' },
  embedder: { type: 'words' },
  model: { type: 'pooled_ner', feature_dim: 256 },
  trainer: { validation_metric: '+f1' },
  relabelers: {},
} + recommended {
  epochs: 6,
  learning_rate: 0.002,
  dev_share: 0,  // held-out distant labels would select the epoch that finds the fewest new names
  estimator: { boundary_offset: 1.0, given_offset: 3.0, unmarked_penalty: 1.2, cohesion_penalty: 4.0, self_training: true },
  relabelers+: { posterior: { min_issue_score: 0.7, na_weight: 0.7 }, automatic: { phases: [2, 3, 1] }, soft_label: { warmup_epochs: 3 } },
  on_transformer: { model: { type: 'pooled_ner' }, epochs: 6, batch_size: 256 },
  on_pretrained: { embedder+: { cased: true }, model: { type: 'pooled_ner', lowercase_fraction: 0.15 }, epochs: 6, tagger: 'auto' },
})
