// Settings shared by the recommended recipes.
{
  relabeler: 'posterior',
  relabelers+: { soft_label: { warmup_steps: 3000, max_warmup_fraction: 0.5 } },

  epochs: null,  // epochs and batch_size are derived from the corpus size
  batch_size: null,
  learning_rate: 0.004,
  trainer+: { optimizer: { weight_decay: 0.1 }, moving_average: { type: 'recent' } },

  on_sample: {},
}
