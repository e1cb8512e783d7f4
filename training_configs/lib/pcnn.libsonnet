// The recipe for PCNN, with Table 1 of Liu et al. 2017.
{
  local recipe = self,

  selector: error 'set selector',

  task: 'relations',
  reader: { type: 'relations' },
  embedder: { type: 'words', trainable: true },
  trainer: { validation_metric: '+auc' },

  model: {
    type: 'bag_classifier',
    encoder: { type: 'pcnn', window: 3, filters: 230, position_dim: 5 },
    selector: { type: recipe.selector },
    dropout: 0.5,
  },

  epochs: 20,
  batch_size: 160,
  learning_rate: 0.001,
  relabeler: 'soft_label',
  relabelers: {
    // The confidence in a relation is the paper's 0.7, or 0.9 where the warm-up has to be shortened.
    soft_label: { na_confidence: 0.9, warmup_steps: 3000, max_warmup_fraction: 0.4 },
    // A bag has one candidate, so every correction leaves its set. That needs a higher learning
    // rate for the table, and a lower weight on the distant loss.
    automatic: { phases: [5, 10, 5], scale_phases: true, table_learning_rate: 0.01, distant_weight: 0.03 },
  },

  on_sample: {
    epochs: 10,
    batch_size: 32,
    learning_rate: 0.002,
  },
}
